"""`python -m tracebind`."""

from .cli.main import main

main()
