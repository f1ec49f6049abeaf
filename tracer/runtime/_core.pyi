from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, final

@final
class Kernel:
    def __new__(
        cls,
        target: str,
        event: IntEnum = ...,
        params: tuple[str, ...] | None = None,
        *,
        name: str | None = None,
        level: int = 0,
        device: str | None = None,
        writes: tuple[str, ...] = (),
        workspace: tuple[str, ...] = (),
        ignore: tuple[str, ...] = (),
        ranges: Mapping[str, tuple[int | str, int | str]] | None = None,
        function: Callable[..., Any] | None = None,
    ) -> Kernel: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def __getattr__(self, name: str) -> Any: ...
