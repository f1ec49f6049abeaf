"""Kernels, spans, the trace writer, device timers and stream executors."""

from .bridge import connect

connect()
