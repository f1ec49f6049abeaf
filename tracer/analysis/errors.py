"""The error for a trace that cannot be read or a question that cannot be answered."""


class TraceError(ValueError):
    """A path that holds no readable trace, or a bad query of one."""
