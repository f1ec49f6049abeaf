"""The two ways in which a replay can fall short."""


class ReplayError(ValueError):
    """Bad input: no module can be written."""


class Skip(Exception):
    """One config cannot be rebuilt. The message is its test's reason."""
