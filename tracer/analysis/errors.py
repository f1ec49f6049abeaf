"""The error for a trace that cannot be read or a question that cannot be answered."""

import re

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class TraceError(ValueError):
    """A path that holds no readable trace, or a bad query of one."""

    def __init__(self, message: str) -> None:
        # A message may quote a trace's text or a file's name, and goes to a terminal.
        super().__init__(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], message))
