"""Turns specs into modules: load, validate, model, plan, render, format, write."""
