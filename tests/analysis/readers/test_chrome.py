import bz2
import copy
import gzip
import json
import os
import random
import re
from collections import Counter
from decimal import Decimal

import pytest

from tests.analysis.asking import ask_everything, built, calls, rows
from tracebind.analysis import Builder, TraceError, load
from tracebind.analysis.exports import export
from tracebind.analysis.readers.chrome import stream as json_stream
from tracebind.analysis.summary import summarize
from tracebind.configs.values import Config, Opaque, Tensor


def op(name, ts, dur, cat="cpu_op", **args):
    return {
        "ph": "X",
        "cat": cat,
        "name": name,
        "pid": 1,
        "tid": 1,
        "ts": ts,
        "dur": dur,
        "args": args,
    }


EVENTS = [
    op("ProfilerStep#0", 0, 100, "user_annotation"),
    op("aten::é", 1.001, 20.5, **{"Input type": ["float"], "Input Dims": [[2, 3]]}),
    op("cudaLaunchKernel", 2, 3, "cuda_runtime", correlation=5),
    {"ph": "s", "id": 5, "pid": 1, "tid": 1, "ts": 2, "cat": "ac2g", "name": "ac2g"},
    op(
        'k}, {"ph": "s"',
        150,
        9,
        "kernel",
        correlation=5,
        stream=7,
        grid=[{"a": 1}, {"b": 2}],
    ),
    op("Stream Sync", 160, 1, "cuda_sync", correlation=5, stream=-1),
    {"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": 3, "args": {"Bytes": -8}},
    op("aten::mm", 30, 10),
]
DOCUMENT = {"schemaVersion": 1, "traceEvents": EVENTS, "baseTimeNanoseconds": 10**18}


def saved(folder, content, name="trace.json"):
    path = folder / name
    path.write_bytes(
        content if isinstance(content, bytes) else json.dumps(content).encode()
    )
    return path


def test_every_kineto_sample_matches_a_plain_reading(samples):
    files = [
        *samples.glob("kineto_gpu/**/*.gz"),
        *samples.glob("torch_profiler/*.json"),
    ]
    assert len(files) == 10
    for file in files:
        data = (
            gzip.decompress(file.read_bytes())
            if file.suffix == ".gz"
            else file.read_bytes()
        )
        document = json.loads(data, parse_float=Decimal)
        counts, totals, kinds = Counter(), Counter(), Counter()
        device = steps = 0
        for event in document["traceEvents"]:
            kinds[event.get("cat")] += 1
            steps += (
                event.get("cat") == "user_annotation"
                and "ProfilerStep" in event["name"]
            )
            if event.get("cat") == "cpu_op":
                counts[event["name"]] += 1
                totals[event["name"]] += event["dur"] * 1000
            elif event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
                device += event["dur"] * 1000
        trace = load(file)
        summary = summarize(trace)
        assert (trace.format, trace.warnings) == ("pytorch", []), file
        assert trace.ranks == [document.get("distributedInfo", {}).get("rank", 0)]
        assert {row["api"]: row["calls"] for row in summary.rows} == counts
        assert {row["api"]: row["total_ns"] for row in summary.rows} == totals
        assert (summary.device_ns or 0) == device
        assert trace.count("steps") == steps
        assert trace.count("syncs") == kinds["cuda_sync"]
        assert trace.count("memory") == kinds["cpu_instant_event"]
        spans = kinds["user_annotation"] + kinds["cuda_runtime"] + kinds["cuda_driver"]
        assert trace.count("spans") == spans - steps
        outermost = (
            "select sum(duration_ns) filter (depth = 0) a, sum(self_ns) b from launches"
        )
        (times,) = trace.rows(outermost)
        assert times["b"] == pytest.approx(times["a"], rel=1e-3)


def test_the_paddle_sample_matches_a_plain_reading(samples):
    file = samples / "paddle_profiler" / "paddle_cpu_mlp.json"
    events = json.loads(file.read_bytes(), parse_float=Decimal)["traceEvents"]
    totals = Counter()
    for event in events:
        if event.get("cat", "").endswith("KernelLaunch"):
            totals[event["name"].split(" kernel launch[")[0]] += event["dur"] * 1000
    trace = load(file)
    assert (trace.format, trace.warnings) == ("paddle", [])
    assert {row["api"]: row["total_ns"] for row in summarize(trace).rows} == totals
    assert [trace.count(name) for name in ("launches", "steps", "memory")] == [
        61,
        4,
        80,
    ]
    assert None not in rows(trace, "launches", "span_id")
    assert "Linear" in rows(trace, "launches", "module")
    assert set(rows(trace, "memory", "place")) == {"cpu"}


def test_a_folder_of_ranks_loads_whole_or_by_rank(samples):
    folder = samples / "kineto_gpu" / "trace_filter"
    assert Counter(rows(load(folder), "launches", "rank")) == {0: 2329, 1: 2302}
    assert load(folder, rank=1).count("launches") == 2302


def test_files_without_ranks_are_one_rank_for_each_worker(tmp_path):
    saved(tmp_path, DOCUMENT, "host_10.1700000000001.pt.trace.json")
    saved(tmp_path, DOCUMENT, "host_10.1700000000002.pt.trace.json")
    saved(tmp_path, {"notes": []})
    assert (load(tmp_path).ranks, load(tmp_path).warnings) == ([0], [])
    saved(tmp_path, DOCUMENT, "host_9.1700000000003.pt.trace.json")
    trace = load(tmp_path)
    assert Counter(rows(trace, "launches", "rank")) == {0: 2, 1: 4}
    assert "numbered in name order" in trace.warnings[0]


TEXT = json.dumps(DOCUMENT, ensure_ascii=False, indent=1)
HALF = len(TEXT.encode()) // 2
SAVED_AS = {
    "plain": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16-be": TEXT.encode("utf-16-be"),
    "crlf": f"\n{TEXT}\n\n".replace("\n", " \r\n").encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "two gzips": gzip.compress(TEXT.encode()[:HALF])
    + gzip.compress(TEXT.encode()[HALF:]),
    "sorted": json.dumps(DOCUMENT, sort_keys=True, separators=(",", ":")).encode(),
}


@pytest.mark.parametrize("piece", [16, 200, 1 << 17])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, form, piece):
    monkeypatch.setattr(json_stream, "_PIECE", piece)
    trace = load(saved(tmp_path, SAVED_AS[form], "é trace"))
    assert trace.warnings == []
    assert rows(
        trace, "launches", "api", "start_ns", "duration_ns", "device_ns", "step"
    ) == [
        ("aten::é", 10**18 + 1001, 20_500, 9000, 0),
        ("aten::mm", 10**18 + 30_000, 10_000, None, 0),
    ]
    assert rows(trace, "memory", "event", "size", "api") == [("Free", 8, "aten::é")]
    assert rows(trace, "syncs", "op", "stream") == [("stream_sync", None)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_file_keeps_its_whole_events(tmp_path, pack):
    ops = [op("aten::add", n * 10, 5) for n in range(8)]
    text = json.dumps([EVENTS[0], *ops]).encode()
    data, counts = pack(text), []
    for length in range(len(data)):
        try:
            trace = load(saved(tmp_path, data[:length]))
        except TraceError:
            assert not counts
            continue
        counts.append(trace.count("launches"))
        assert "cut" in trace.warnings[0]
        if pack is bytes:
            assert counts[-1] == max(0, text[:length].count(b"}}") - 1)
            assert all(rows(trace, "steps", "partial"))
    assert counts == sorted(counts) and counts[-1] == 8


def test_a_damaged_event_costs_only_itself(tmp_path):
    text = json.dumps([op(f"op{n}", n, 1) for n in range(5)] + [op("late", 9, -1), 3])
    trace = load(
        saved(tmp_path, text.replace('"op2"', '"a"b"').replace(", 3]", "]").encode())
    )
    assert rows(trace, "launches", "api") == ["op0", "op1", "op3", "op4"]
    assert "left out 1 damaged event" in trace.warnings[0]
    assert "left out 1 malformed event" in trace.warnings[1]
    assert trace.lost == 2


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"hello",
        b"{}",
        b"[1, 2]",
        b"\x1f\x8b\x08junk",
        b"\xff\xfe\x00\xd8",
        b"[" * 10**5,
    ],
)
def test_other_files_are_refused(tmp_path, content):
    with pytest.raises(
        TraceError, match="trace.json: (this is not a|the file is empty)"
    ):
        load(saved(tmp_path, content))


def test_a_gzip_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_FREE_EXPANSION", 1 << 20)
    bomb = gzip.compress(b'{"traceEvents": [' + b" " * (8 << 20))
    with pytest.raises(TraceError, match="expands to more than"):
        load(saved(tmp_path, bomb))


def test_inputs_become_a_config(tmp_path):
    inputs = [
        ("c10::BFloat16", [2, 3], [1, 2], ""),
        ("Scalar", [], [], "1."),
        ("Scalar", [], [], "False"),
        ("ScalarList", [], [], "[-1, 4]"),
        ("", [], [], ""),
        ("TensorList", [[5]], [[1]], ""),
        ("Scalar", [], [], ""),
    ]
    keys = ("Input type", "Input Dims", "Input Strides", "Concrete Inputs")
    args = dict(zip(keys, zip(*inputs, strict=True), strict=True))
    trace = load(
        saved(tmp_path, [op("aten::f", 0, 1, **args), op("aten::f", 2, 1, **args)])
    )
    (config_id,) = set(rows(trace, "launches", "config_id"))
    expected = (
        *(Tensor("torch", (2, 3), "bfloat16", (1, 2)), 1.0, False, [-1, 4], None),
        *([Tensor("torch", (5,), "unknown", (1,))], Opaque("Scalar")),
    )
    assert repr(trace.config(config_id).args) == repr(expected)


def test_any_tools_events_become_spans_instants_and_counters(tmp_path):
    place = {"pid": "app", "tid": "worker"}
    events = [
        {"ph": "B", "name": "outer", "ts": "1.5", **place},
        {"ph": "B", "name": "inner", "ts": 2, **place},
        {"ph": "E", "ts": 3, **place},
        {"ph": "i", "name": "mark", "ts": 4, "args": {"x": 0.5}, **place},
        {"ph": "C", "name": "queue", "ts": 4, "args": {"size": 3}, **place},
    ]
    trace = load(saved(tmp_path, events))
    assert rows(trace, "spans", "name", "start_ns", "end_ns", "depth") == [
        ("outer", 1500, None, 0),
        ("inner", 2000, 3000, 1),
    ]
    assert rows(trace, "instants", "args") == ['{"x": 0.5}']
    assert rows(trace, "counters", "name", "value") == [("queue", 3.0)]
    assert rows(trace, "threads", "name") == ["worker"]


def test_our_own_export_loads_back(tmp_path):
    builders = [Builder(rank=rank, pid=10 + rank) for rank in range(2)]
    for builder in builders:
        builder.step(0, 0, 9000)
        builder.span("net", 1000, 5000, event="Forward")
        config = Config("lib.f", (Tensor("numpy", (2,), "int8", (1,)), 'a"b'))
        handle = builder.launch(
            "lib.f", 1001, 2002, name="f", config=config, status="raised"
        )
        builder.launch("lib.hung", 6000, None, name="hung")
        work = {"name": "k", "event": "Kernel", "device": 0, "stream": 3}
        builder.add("device_events", launch=handle, start_ns=3000, end_ns=3500, **work)
    builders[0].warn("something was lost", lost=2)
    trace = built(*builders)
    export(trace, tmp_path / "out.json", "chrome")
    again = load(tmp_path / "out.json")
    columns = [
        "rank",
        "api",
        "name",
        "step",
        "duration_ns",
        "device_ns",
        "status",
        "module",
    ]
    assert rows(again, "launches", *columns) == rows(trace, "launches", *columns)
    assert [c["args"] for c in calls(again)] == [c["args"] for c in calls(trace)]
    assert (again.warnings, again.lost) == (["something was lost"], 2)
    assert load(tmp_path / "out.json", rank=1).count("launches") == 2


def test_an_export_says_that_its_waits_are_not_read_back(tmp_path):
    builder = Builder()
    for start in (1000, 2000):
        builder.add("syncs", op="wait", start_ns=start, end_ns=start + 9, stream=3)
    export(built(builder), tmp_path / "out.json", "chrome")
    (warning,) = load(tmp_path / "out.json").warnings
    assert "waits are not read back" in warning


PADDLE = [
    op("ProfileStep#0[1 ms]", 0, 100, "ProfileStep", start_time="0.000 us")
    | {"tid": "1(C++)"},
    op(
        "mean kernel launch[2.0 us]", 5, 2, "DygraphKernelLaunch", start_time="5.400 us"
    ),
    op("k[1 us]", 9, 1, "Kernel", **{"correlation id": 3, "stream": 1}),
    op("[memory]", 6, 0, "Free", place="Place(cpu)", addr="12", increase_bytes=-4)
    | {"ph": "i"},
]
EXPORTED = [
    {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "p", "rank": 1}},
    op(
        "f kernel launch",
        0,
        5,
        "Operator",
        api="a.f",
        step=1,
        status="ok",
        config="a.f(1)",
    ),
    op("k", 6, 1, "Kernel", stream=1, correlation=2, timer="t", step=1),
    op("ProfileStep#1", 0, 9, "ProfileStep", status="cut"),
    op("c", 3, 0, value=1.5) | {"ph": "C"},
]
ODD = [
    None,
    True,
    -1,
    2**63,
    10**40,
    1e300,
    float("nan"),
    0.5,
    "",
    "\ud800",
    "1e999",
    "B",
    "i",
    [],
    [[1.5]],
    {},
]


@pytest.mark.parametrize(
    "document",
    [
        DOCUMENT,
        {"traceEvents": PADDLE},
        {
            "otherData": {"exporter": "tracebind", "lost": 1, "warnings": ["w"]},
            "traceEvents": EXPORTED,
        },
    ],
    ids=["kineto", "paddle", "export"],
)
def test_odd_values_anywhere_give_a_trace_or_a_clear_error(tmp_path, document):
    loaded = 0
    for seed in range(120):
        rng = random.Random(seed)
        changed = copy.deepcopy(document)
        events = changed["traceEvents"]
        places = [
            changed,
            changed.get("otherData"),
            *events,
            *(e.get("args") for e in events),
        ]
        for place in rng.choices([place for place in places if place], k=4):
            place[rng.choice(list(place))] = rng.choice(ODD)
        try:
            trace = load(saved(tmp_path, changed))
        except TraceError:
            continue
        ask_everything(trace)
        loaded += 1
    assert loaded > 60


def test_an_archive_beside_its_unpacked_copy_is_read_once(tmp_path):
    saved(tmp_path, SAVED_AS["plain"], "rank0.json")
    saved(tmp_path, SAVED_AS["gzip"], "rank0.json.gz")
    assert load(tmp_path).count("launches") == 2


@pytest.mark.parametrize("depth", [100, 900, 990, 1400, 9000, 200_000])
def test_deep_nesting_costs_at_most_its_event(tmp_path, depth):
    deep = op("deep", 1, 0, x="HERE") | {"ph": "i"}
    events = [
        op("a", 0, 1),
        deep,
        op("deep", 2, 1, **{"Input type": "HERE"}),
        op("b", 4, 1),
    ]
    text = json.dumps(events).replace('"HERE"', "[" * depth + "]" * depth)
    trace = load(saved(tmp_path, text.encode()))
    assert {"a", "b"} <= set(rows(trace, "launches", "api"))
    assert trace.count("launches") + trace.count("instants") == 4 or trace.warnings
    ask_everything(trace)


def test_a_value_past_the_limit_ends_the_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_LONGEST_VALUE", 1 << 18)
    trace = load(
        saved(tmp_path, [op("a", 0, 1), op("x" * (1 << 21), 1, 1), op("b", 2, 1)])
    )
    assert rows(trace, "launches", "api") == ["a"]
    assert "the events after that point are lost" in trace.warnings[0]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with saved(tmp_path, DOCUMENT).open("ab") as file:
        file.truncate(17 << 30)
    with pytest.raises(TraceError, match="at most 16.0 GiB"):
        load(tmp_path / "trace.json")


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(TraceError, match="cannot be a pipe"):
        load(tmp_path / "pipe")
    with pytest.raises(TraceError, match="holds no"):
        load(tmp_path)


def test_text_in_an_old_encoding_keeps_its_event_and_is_named(tmp_path):
    trace = load(saved(tmp_path, TEXT.encode("cp1252")))
    assert rows(trace, "launches", "api") == ["aten::\ufffd", "aten::mm"]
    assert "save it as UTF-8" in trace.warnings[0] and not trace.lost


def test_ids_written_with_a_point_still_link(tmp_path):
    text = re.sub(r'("(pid|tid|correlation|stream)": \d+)', r"\1.0", TEXT)
    trace = load(saved(tmp_path, text.encode()))
    assert rows(trace, "device_events", "pid", "stream", "api") == [(1, 7, "aten::é")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"```json\n{TEXT}\n```".encode(), "other text comes before its JSON"),
        (f"// mine\n{json.dumps(EVENTS)}".encode(), "other text comes before its JSON"),
        (bz2.compress(TEXT.encode()), "this is an archive"),
    ],
    ids=["fence", "comment", "bzip2"],
)
def test_a_trace_in_a_wrapping_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(TraceError, match=cause):
        load(saved(tmp_path, content))


@pytest.mark.parametrize(("pids", "warnings"), [((7, 7), 0), ((7, 8), 1)])
def test_files_of_one_rank_are_one_run_if_they_share_a_process(
    tmp_path, pids, warnings
):
    for cycle, pid in enumerate(pids):
        event = {"ph": "X", "name": "f", "ts": cycle, "dur": 1, "pid": pid, "tid": 1}
        (tmp_path / f"rank0.{cycle}.json").write_text(json.dumps([event]))
    assert sum("different runs" in text for text in load(tmp_path).warnings) == warnings
