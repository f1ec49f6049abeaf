"""Turns recorded calls into pytest modules."""
