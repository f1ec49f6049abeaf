"""Kernels, spans, the trace writer, device timers and stream executors."""
