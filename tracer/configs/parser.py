"""Reads one config line."""

from .values import Config


def parse_config(line: str) -> Config:
    raise NotImplementedError
