"""Kernels to record, and their traces as plain objects."""

from types import SimpleNamespace

import tracebind
from tracebind.analysis import load

# Starts a script that needs a kernel. `f` returns None, and `call` calls its argument.
PRELUDE = """
import os, sys, threading, time
import tracebind
from tracebind import Kernel, Profiler, RecordEvent
f = Kernel("test.f", function=lambda *args, **kwargs: None)
call = Kernel("test.call", function=lambda function, *args: function(*args))
"""


def traced(function, **options):
    return tracebind.Kernel(f"test.{function.__name__}", function=function, **options)


@traced
def f(*args, **kwargs):
    return None


@traced
def call(function, *args):
    return function(*args)


def rows(path, table):
    return [SimpleNamespace(**row) for row in load(path).table(table).to_pylist()]


def launches(path):
    """In start order, each with its `args`, `kwargs`, `result` and `stack`."""
    trace = load(path)
    found = []
    for row in trace.table("launches").to_pylist():
        config_id, result_id = row["config_id"], row["result_id"]
        config = None if config_id is None else trace.config(config_id)
        found.append(
            SimpleNamespace(
                **row,
                args=config and config.args,
                kwargs=config and dict(config.kwargs),
                stack=config and trace.stack(config_id),
                result=None if result_id is None else trace.result(result_id),
            )
        )
    return sorted(found, key=lambda launch: launch.start_ns)


def firsts(path):
    """The first argument of each launch of `f`."""
    return [launch.args[0] for launch in launches(path) if launch.api == "test.f"]


def disk_bytes(path):
    return sum(file.stat().st_size for file in path.glob("*.tbtrace"))
