"""Plans one test for each config. Templates only lay out what is decided here."""

from __future__ import annotations

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ..analysis.units import size
from ..codegen.literals import literal
from ..configs.constructors import library_of
from ..configs.distinct import arguments_of, map_config, tensors_in
from ..configs.parser import Call
from ..configs.text import brief, quote
from ..configs.values import Config, Tensor
from . import outcomes, overloads, saved
from .arguments import BUILDERS, Speller
from .catalog import Catalog, Known
from .errors import ReplayError, Skip
from .footprint import footprint
from .guard import hazard
from .names import LIBRARIES
from .options import Options

_MAX_TESTS = 20_000
_MAX_SOURCE = 100_000
_MAX_DOC = 76
_is_name = re.compile(r"[A-Za-z_][A-Za-z0-9_]*").fullmatch
# What the emitted module and its tests define, which no input or import may hide.
_DEFINED = {
    *BUILDERS.values(),
    *LIBRARIES,
    *"""ANY HERE VALUES AGAINST RTOL ATOL TOLERANCES SECONDS_EACH functools importlib
    pathlib pkgutil statistics sys time pytest torch_device paddle_device outline reseed
    seeded counterpart on_host handed_to assert_close second compare wait_for_devices
    seconds_per_call timings weighted bound function result caught""".split(),  # noqa: SIM905
    *keyword.kwlist,
}
_SPELT_WITH = {"slice", "range", "float", "complex", "int", "bool", "str", "bytes"}
_PRELOADED = re.compile(
    r"(numpy|torch|paddle)\.(Tensor|ndarray|linalg|fft|nn\.functional|ops\..*|_C_ops)"
)
_UNDEFINED = re.compile(r"empty|^resize")
_NEEDS_VALUES = re.compile(r"^(linalg_)?cholesky$")


@dataclass(frozen=True)
class Case:
    """One test. Every field but `name`, `doc` and `skip` is finished source."""

    name: str
    doc: str
    calls: int
    skip: str | None = None
    decorators: tuple[str, ...] = ()
    inputs: tuple[tuple[str, str], ...] = ()
    function: str = ""
    arguments: str = ""
    expected: str | None = None
    raises: str | None = None
    raised_name: str | None = None
    # The names to look for in the second implementation.
    counterpart: str | None = None
    # The result's values are whatever the memory held.
    undefined: bool = False
    timed: bool = False
    writes: bool = False

    @property
    def bound(self) -> bool:
        """Whether the test needs its inputs more than once."""
        return self.timed or self.counterpart is not None

    @property
    def launch(self) -> str:
        if self.bound:
            return f"bound({self.function})()"
        return f"{self.function}({self.arguments})"


@dataclass
class Plan:
    cases: list[Case] = field(default_factory=list)
    # Configs left out altogether, by API and reason.
    refused: Counter[tuple[str, str]] = field(default_factory=Counter)
    imports: set[str] = field(default_factory=set)
    builders: set[str] = field(default_factory=set)
    # The user's own top-level modules, with the spec that named each.
    modules: dict[str, Path] = field(default_factory=dict)
    files: set[Path] = field(default_factory=set)
    # Tensors whose saved values could not be found, which are seeded instead.
    missing: int = 0


def plan_cases(
    calls: Iterable[Call], catalog: Catalog, folders: Sequence[Path], options: Options
) -> Plan:
    planner = _Planner(catalog, folders, options)
    for call in calls:
        planner.add(call)
        if len(planner.plan.cases) > _MAX_TESTS:
            raise ReplayError(
                f"more than {_MAX_TESTS:,} configs for one module; choose some with "
                "--api, --min-calls or --top"
            )
    return planner.plan


class _Planner:
    def __init__(
        self, catalog: Catalog, folders: Sequence[Path], options: Options
    ) -> None:
        self._catalog = catalog
        self._folders = folders
        self._options = options
        self._numbers: Counter[str] = Counter()
        self.plan = Plan()

    def add(self, call: Call) -> None:
        api = call.config.api
        found = self._catalog.find(api)
        candidates = [found] if found else self._catalog.overloads(api)
        if refusal := self._refusal(api, candidates):
            self.plan.refused[api, refusal] += 1
            return
        known = candidates[0]
        try:
            if not found:
                known, config = overloads.resolve(call.config, candidates)
                call = call._replace(config=config)
            case = self._case(known, call)
        except Skip as skip:
            case = replace(self._heading(known, call), skip=str(skip))
        self.plan.cases.append(case)

    def _refusal(self, api: str, candidates: list[Known]) -> str | None:
        if not candidates:
            return "it is not in the shipped bindings or in a spec given with --spec"
        for known in candidates:
            names = (api, known.target)
            allowed = any(fnmatchcase(n, p) for n in names for p in self._options.allow)
            if not allowed and (reason := hazard(known)):
                return f"{reason}; see --allow"
        return None

    def _heading(self, known: Known, call: Call) -> Case:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", known.api.name).strip("_")
        self._numbers[stem] += 1
        count = f"{call.calls:,} call{'s' * (call.calls != 1)}"
        doc = (
            f"{'In flight' if self._options.in_flight else count}: {brief(call.config)}"
        )
        doc = doc if len(doc) <= _MAX_DOC else doc[: _MAX_DOC - 3] + "..."
        return Case(f"test_{stem}_{self._numbers[stem]}", doc.rstrip(": "), call.calls)

    def _case(self, known: Known, call: Call) -> Case:
        files: set[Path] = set()
        config = map_config(call.config, lambda t: self._located(t, known, files))
        call = call._replace(config=config)
        names = known.positional_names(config)
        by_name = dict(zip(names, config.args, strict=True)) | dict(config.kwargs)
        speller = Speller(known, by_name, self._options)
        inputs, arguments = _spelt(known, config, names, speller)
        self._check(known, call, bool(files))
        function = self._function(known)
        self.plan.imports |= speller.imports
        self.plan.builders |= speller.builders
        self.plan.files |= files
        case = replace(
            self._heading(known, call),
            inputs=inputs,
            function=function,
            arguments=arguments,
            writes=_writes(known, config),
        )
        return self._with_checks(case, known, call)

    def _located(self, tensor: Tensor, known: Known, files: set[Path]) -> Tensor:
        tensor = replace(tensor, library=tensor.library or known.library)
        if file := saved.find(tensor, self._folders):
            files.add(file)
            return tensor
        self.plan.missing += tensor.saved is not None
        return replace(tensor, saved=None)

    def _check(self, known: Known, call: Call, has_values: bool) -> None:
        if call.unfinished:
            raise Skip("it never finished, and may crash or hang; see --in-flight")
        cap = self._options.max_memory
        if (needed := footprint(known.operation, call)) > cap:
            amount = size(needed) if needed < 2**60 else "over 1 EiB"
            raise Skip(f"needs {amount}, above the memory cap of {size(cap)}")
        if _NEEDS_VALUES.search(known.operation) and not has_values:
            raise Skip("needs a positive definite input; record with save_values")

    def _function(self, known: Known) -> str:
        parts = known.target.split(".")
        root = parts[0]
        if known.spec and root not in LIBRARIES:
            self.plan.modules[root] = known.spec
        # Only running tells which part of a longer name is a module to import.
        if known.spec and not _PRELOADED.fullmatch(".".join(parts[:-1])):
            is_taken = root in (_DEFINED - {*LIBRARIES}) or root in vars(builtins)
            direct = len(parts) == 2 and not is_taken
        else:
            direct = True
        if direct and not any(map(keyword.iskeyword, parts)):
            self.plan.imports.add(root)
            return known.target
        return f"pkgutil.resolve_name({literal(known.target)})"

    def _with_checks(self, case: Case, known: Known, call: Call) -> Case:
        options = self._options
        if options.against:
            paths = dict.fromkeys([known.target.partition(".")[2], known.api.name])
            case = replace(
                case,
                counterpart=", ".join(map(literal, paths)),
                undefined=bool(_UNDEFINED.search(known.operation)),
            )
        if raised := outcomes.exception(call.raised):
            return replace(case, raises=raised[0], raised_name=raised[1])
        if call.result:
            expected = outcomes.outline(known.operation, call.config, call.result[0])
            case = replace(case, expected=None if expected == "ANY" else expected)
        # An op that was captured ran below autograd, and a fresh input is a leaf, which
        # autograd lets nothing write to.
        tensors = tensors_in(arguments_of(call.config))
        tracked = {tensor.library for tensor in tensors if tensor.requires_grad}
        if case.writes or known.target.startswith("torch.ops."):
            libraries = sorted(tracked & {"torch", "paddle"})
            case = replace(case, decorators=tuple(f"{x}.no_grad()" for x in libraries))
        return replace(case, timed=options.benchmark)


def _writes(known: Known, config: Config) -> bool:
    name = known.name
    in_place = name.endswith("_") and not name.endswith("__")
    in_place |= name in ("__setitem__", "__iadd__", "__isub__", "__imul__")
    names = known.positional_names(config) + [key for key, _ in config.kwargs]
    values = arguments_of(config)
    asked = any(
        name in ("out", "inplace") and value not in (None, False)
        for name, value in zip(names, values, strict=True)
    )
    return (
        bool(known.api.options.writes)
        or asked
        or in_place
        and bool(library_of(known.target))
    )


def _spelt(
    known: Known, config: Config, names: list[str], speller: Speller
) -> tuple[tuple[tuple[str, str], ...], str]:
    """Assignments for the arguments that hold tensors, and the call's argument list."""
    keywords = [key for key, _ in config.kwargs]
    if repeated := [key for key, count in Counter(keywords).items() if count > 1]:
        raise Skip(f"the keyword {quote(repeated[0])} is repeated")
    taken = _DEFINED | _SPELT_WITH | {known.target.partition(".")[0]}
    inputs, parts = [], []
    for index, (name, value) in enumerate(
        zip(names + keywords, arguments_of(config), strict=True)
    ):
        source = speller.argument(name, value)
        if any(tensors_in(value)):
            plain = _is_name(name) and name.islower() and not name.startswith("__")
            variable = name if plain else "x"
            while variable in taken:
                variable = f"{variable}_{index}"
            taken.add(variable)
            inputs.append((variable, source))
            source = variable
        if index < len(names):
            parts.append(source)
        elif _is_name(name) and not keyword.iskeyword(name) and name != "__debug__":
            parts.append(f"{name}={source}")
        else:
            parts.append(f"**{{{literal(name)}: {source}}}")
    if sum(map(len, parts)) + sum(len(source) for _, source in inputs) > _MAX_SOURCE:
        raise Skip(f"the arguments take more than {_MAX_SOURCE:,} characters to write")
    return tuple(inputs), ", ".join(parts)
