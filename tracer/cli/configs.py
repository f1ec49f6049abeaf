"""`tracebind configs`."""

from __future__ import annotations

import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from . import _corpus
from ._options import ApiOption
from ._output import warn


class Format(str, Enum):
    tracebind = "tracebind"
    paddle = "paddle"
    paddle_size = "paddle-size"
    paddle_place = "paddle-place"
    json = "json"


def command(
    sources: _corpus.SourcesArgument,
    dialect: Annotated[
        Format, typer.Option("--format", help="The dialect of the lines.")
    ] = Format.tracebind,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the lines here."),
    ] = None,
    spec: _corpus.SpecOption = None,
    unused: Annotated[
        bool, typer.Option("--unused", help="List the APIs of --spec never called.")
    ] = False,
    api: ApiOption = None,
    exclude: _corpus.ExcludeOption = None,
    dtype: _corpus.DtypeOption = None,
    min_calls: _corpus.MinCallsOption = 1,
    nested: _corpus.NestedOption = False,
    sort: _corpus.SortOption = _corpus.Order.first,
    top: _corpus.TopOption = None,
) -> None:
    """List the distinct calls of traces and config files, one a line."""
    from ..codegen.output import write_atomically
    from ..replay import listing
    from ..replay.catalog import Catalog
    from ..replay.errors import ReplayError
    from ..replay.sources import Corpus, Selection

    if unused and not spec:
        raise ReplayError("--unused needs the spec to compare with; add --spec")
    if output and output.resolve() in [source.resolve() for source in sources]:
        raise ReplayError(f"{output}: this is a source; choose another name")
    catalog = Catalog(spec or ())
    selection = Selection(
        api or (), exclude or (), dtype or (), min_calls, nested, sort.value, top
    )
    corpus = Corpus(catalog, selection, warn)
    for source in sources:
        corpus.read(source)
    if unused:
        lines = listing.unused(catalog, corpus.apis, selection)
    else:
        calls = corpus.calls()
        if not calls and selection != Selection(nested=nested, order=sort.value):
            warn("no config passes the filters")
        lines = listing.lines(calls, dialect.value, warn)
    if output:
        write_atomically(output, "".join(f"{line}\n" for line in lines))
    else:
        # A config file is UTF-8 in any locale, and its lines hold no control character.
        sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
        sys.stdout.buffer.flush()
