"""Reads any trace into the same tables, and answers questions about them."""

from .builder import Builder
from .errors import TraceError
from .readers import load, sources
from .trace import Trace

__all__ = ["Builder", "Trace", "TraceError", "load", "sources"]
