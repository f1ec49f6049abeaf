"""Reads any trace into the same tables, and answers questions about them."""
