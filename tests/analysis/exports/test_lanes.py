from collections import defaultdict

import pytest

from tests.analysis.exports.traces import START, tangled
from tracebind.analysis import Builder, Trace
from tracebind.analysis.exports import timeline
from tracebind.analysis.exports.lanes import depths


def tracks_of(trace):
    tracks = defaultdict(list)
    for track, slices in timeline.Timeline(trace, None, lambda rows: None).slices():
        names = [slices.labels[label].name for label in slices.label]
        tracks[track] += zip(
            names, slices.start.tolist(), slices.end.tolist(), strict=True
        )
    return tracks


def as_a_viewer_reads(slices):
    """Sorts beginnings and ends by time alone, and pairs them on a stack."""
    marks = [
        mark for name, start, end in slices for mark in ((start, name), (end, None))
    ]
    stack, found = [], []
    for time, name in sorted(marks, key=lambda mark: mark[0]):
        if name is None:
            name, start = stack.pop()
            found.append((name, start, time - start))
        else:
            stack.append((name, time))
    return found


@pytest.mark.parametrize("rows", [3, 17, 1000])
@pytest.mark.parametrize("seed", range(12))
def test_any_intervals_survive_whatever_the_batch_size(monkeypatch, seed, rows):
    monkeypatch.setattr(timeline, "_BATCH_ROWS", rows)
    trace, intervals = tangled(seed, count=120)
    tracks = tracks_of(trace).values()
    assert (
        sorted(found for own in tracks for found in as_a_viewer_reads(own)) == intervals
    )


def test_only_what_is_crossed_leaves_its_thread():
    builder = Builder()
    for name, start, end in ("outer", 0, 20), ("a", 1, 6), ("b", 4, 9), ("c", 9, 20):
        builder.span(name, START + start, START + end)
    found = {
        t.name: [s[0] for s in own]
        for t, own in tracks_of(Trace([builder.build()])).items()
    }
    assert found == {"Thread 0": ["outer", "b", "c"], "Thread 0, overlap 1": ["a"]}


@pytest.mark.parametrize("seed", range(5))
def test_depth_counts_the_enclosing_slices(seed):
    for _, slices in timeline.Timeline(
        tangled(seed)[0], None, lambda rows: None
    ).slices():
        expected = [
            (slices.end[:row] > start).sum() for row, start in enumerate(slices.start)
        ]
        assert depths(slices.start, slices.end).tolist() == expected
