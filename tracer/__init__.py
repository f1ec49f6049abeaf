"""Typed tracer bindings: time each kernel launch and record its arguments."""

__version__ = "0.1.0"
