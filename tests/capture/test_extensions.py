"""Choosing what to capture, which needs no framework."""

import sys

import pytest

from tracebind.capture import extensions


def test_an_unknown_framework_is_refused():
    with pytest.raises(ValueError, match='"torch", "paddle" or None'):
        extensions("jax", False)


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_a_missing_framework_names_its_extra(monkeypatch, framework):
    monkeypatch.setitem(sys.modules, framework, None)
    with pytest.raises(ImportError, match=rf"\.\[{framework}\]"):
        extensions(framework, False)


def test_memory_events_import_no_framework(monkeypatch):
    for framework in ("torch", "paddle"):
        monkeypatch.delitem(sys.modules, framework, raising=False)
    assert extensions(None, True) == []
    assert not {"torch", "paddle"} & sys.modules.keys()
