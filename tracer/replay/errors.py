"""The two ways in which a replay can fall short."""


class ReplayError(ValueError):
    """Bad input: no module can be written."""


class Skip(Exception):
    """One config cannot be rebuilt. The message is its test's reason."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        # What the skips of one kind share.
        self.reason = reason
