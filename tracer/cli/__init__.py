"""The `tracebind` command."""
