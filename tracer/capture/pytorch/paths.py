"""Names a module by where it lies in the modules that are calling it."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Sequence

from torch.jit import ScriptModule
from torch.nn import Module

from ...generated.events import TracerEventType
from ...runtime._core import RecordEvent

# The attribute under which `torch.compile` keeps a module; users never wrote it.
_COMPILED = "_orig_mod"


class Scope:
    """One module under one caller. It does not keep the module alive."""

    __slots__ = ("path", "module", "callees", "forward", "backward")

    def __init__(self, path: str, module: Callable[[], Module | None]) -> None:
        self.path = path
        self.module = module
        self.callees: dict[int, Scope] = {}
        self.forward = RecordEvent(path, TracerEventType.Forward)
        self.backward = RecordEvent(path, TracerEventType.Backward)


class ModulePaths:
    """Finds each path once. Modules go by id, since they need not be hashable."""

    def __init__(self) -> None:
        self._newest: dict[int, Scope] = {}

    def known(self, module: Module, caller: Scope | None) -> Scope | None:
        """A module called on its own keeps the path that it last had in a model."""
        return (caller.callees if caller else self._newest).get(id(module))

    def add(self, module: Module, callers: Sequence[Scope]) -> Scope:
        key = id(module)
        tables = [self._newest, *(caller.callees for caller in callers[-1:])]

        def forget(_: object) -> None:
            for table in tables:
                table.pop(key, None)

        scope = Scope(_path(module, callers), weakref.ref(module, forget))
        for table in tables:
            table[key] = scope
        return scope


def _path(module: Module, callers: Sequence[Scope]) -> str:
    for caller in reversed(callers):
        suffix = _search(caller.module(), module)
        if suffix is not None:
            return caller.path + suffix
    name = type(_children(module).get(_COMPILED, module)).__name__
    if isinstance(module, ScriptModule):
        name = module.original_name
    return f"{callers[-1].path}.{name}" if callers else name


def _search(root: Module | None, wanted: Module) -> str | None:
    """The shortest attribute path from `root` to `wanted`, with a leading dot."""
    queue = deque([("", root)])
    seen = {id(None)}
    while queue:
        path, module = queue.popleft()
        if module is wanted:
            return path
        if id(module) not in seen:
            seen.add(id(module))
            queue.extend(
                (path if name == _COMPILED else f"{path}.{name}", child)
                for name, child in _children(module).items()
            )
    return None


def _children(module: Module | None) -> dict[str, Module]:
    # A scripted module's table is no dict, and offers little but `items`.
    return dict(vars(module).get("_modules", {}).items())
