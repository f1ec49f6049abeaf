"""Ratios beside their targets. Each module but `harness` defines `rows()`."""
