"""Recorded values and their text dialects."""
