"""Whole-framework capture and the API tracer."""
