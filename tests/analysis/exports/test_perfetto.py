"""Both timeline formats, as Perfetto's real trace processor reads them."""

from collections import Counter

import numpy as np
import pytest

from tests.analysis.exports.traces import (
    HOSTILE,
    everything,
    exported,
    hostile,
    record_opencl_example,
    tangled,
)
from tracebind.analysis import Builder, Trace, load
from tracebind.analysis.exports import perfetto, timeline

pytestmark = pytest.mark.frameworks
both_formats = pytest.mark.parametrize("format", ["chrome", "perfetto"])

SLICE_TABLES = ["launches", "spans", "steps", "device_events", "syncs", "instants"]
HOST_EVENTS = ("StaticKernelLaunch", "DygraphKernelLaunch", "cuda_runtime")
SAMPLES = [
    "kineto_gpu/amd_trace",
    "kineto_gpu/cpu_only",
    "kineto_gpu/critical_path/cuda_event_sync",
    "kineto_gpu/critical_path/cuda_event_sync_multi_stream",
    "kineto_gpu/critical_path/simple_add",
    "kineto_gpu/trace_filter",
    "kineto_gpu/triton_example",
    "mindspore_cpu_profile/graph",
    "mindspore_cpu_profile/pynative",
    "mindspore_op_range",
    "paddle_profiler",
    "torch_profiler",
]


def read(processor, trace, folder, format, **options):
    processor.load(exported(trace, folder, format, **options))
    assert processor.import_errors() == {}
    return processor


@both_formats
def test_slices_nest_with_their_arguments(processor, tmp_path, format):
    read(processor, everything(), tmp_path, format)
    prefix = {"chrome": "args", "perfetto": "debug"}[format]
    assert (
        processor.rows(f"""
        select s.category, s.ts, s.dur, parent.name, thread.name,
               extract_arg(s.arg_set_id, '{prefix}.arguments'),
               extract_arg(s.arg_set_id, '{prefix}.step')
        from slice s join slice parent on parent.id = s.parent_id
        join thread_track t on t.id = s.track_id join thread using (utid)
        where s.name = 'matmul kernel launch'""")
        == [
            ("DygraphKernelLaunch", 1001, 2502, "layer", "MainThread")
            + ("float32[4,4], float32[4,4], axis=0", 0)
        ]
    )
    values = processor.rows("select ts, value from counter order by ts")
    assert values == [(500, 0.25), (1500, 4096), (11000, -0.125), (12000, 0)]


@both_formats
def test_arrows_join_launches_to_work_and_work_to_its_waiter(
    processor, tmp_path, format
):
    found = read(processor, everything(), tmp_path, format).rows("""
        select tail.ts, head.name from flow
        join slice tail on tail.id = slice_out join slice head on head.id = slice_in
        order by 1""")
    assert found == [(1001, "matmul"), (3600, "tanh"), (4000, "tanh")]


@both_formats
def test_an_arrow_reaches_a_wait_that_began_before_the_work(
    processor, tmp_path, format
):
    builder, event = Builder(), {"name": "done", "event_id": 1}
    stream = {"device": 0, "stream": 1}
    builder.add(
        "device_events", name="k", event="Kernel", start_ns=50, end_ns=80, **stream
    )
    builder.add("syncs", op="record", start_ns=80, end_ns=80, **event, **stream)
    builder.add("syncs", op="event_sync", start_ns=10, end_ns=90, **event)
    read(processor, Trace([builder.build()]), tmp_path, format)
    # Perfetto turns an arrow to lead from whichever of its slices began first.
    ends = "select name from flow join slice on slice.id in (slice_in, slice_out)"
    assert sorted(processor.rows(ends)) == [("Host waits for done",), ("k",)]


@both_formats
@pytest.mark.parametrize("seed", range(4))
def test_overlapping_slices_all_arrive(processor, tmp_path, monkeypatch, format, seed):
    monkeypatch.setattr(timeline, "_BATCH_ROWS", 40)
    monkeypatch.setattr(perfetto, "_MOST_INTERNED", 60)
    trace, intervals = tangled(seed)
    found = read(processor, trace, tmp_path, format).rows(
        "select name, ts, dur from slice"
    )
    assert sorted((name.split()[0], ts, dur) for name, ts, dur in found) == intervals


@both_formats
def test_hostile_names_load(processor, tmp_path, format):
    read(processor, hostile(), tmp_path, format)
    names = processor.rows(
        "select name from slice where category = 'Forward' order by ts"
    )
    assert len(names) == len(HOSTILE)
    # Perfetto shows JSON's escapes as they are written.
    if format == "perfetto":
        assert [name for (name,) in names] == HOSTILE


@both_formats
@pytest.mark.parametrize("sample", SAMPLES)
def test_foreign_samples_keep_every_slice(processor, samples, tmp_path, format, sample):
    trace = load(samples / sample)
    read(processor, trace, tmp_path, format)
    expected = sum(map(trace.count, SLICE_TABLES)) + len(trace.warnings)
    assert processor.value("select count(*) from slice") == expected
    total = sum(
        trace.rows(f"select coalesce(sum(duration_ns), 0) as ns from {table}")[0]["ns"]
        for table in SLICE_TABLES[:-1]
    )
    assert processor.value("select sum(dur) from slice") == total
    [launched] = trace.rows(
        "select count(*) n from device_events where queued_ns <= start_ns"
    )
    assert processor.value("select count(*) from flow") >= launched["n"]


@both_formats
def test_a_real_recording(processor, tmp_path, format):
    from examples import transformer

    transformer.record(str(tmp_path / "trace"), steps=2, profile_memory=True)
    trace = load(tmp_path / "trace")
    found = read(processor, trace, tmp_path, format).rows("select name from slice")
    names = Counter(name for (name,) in found)
    assert names["matmul kernel launch"] == 2 * (4 * 6 + 1)
    assert names["layers.3"] == 2
    assert names.total() == sum(map(trace.count, SLICE_TABLES))
    assert processor.value("select count(*) from counter") == trace.count("memory") > 0


def test_the_opencl_example_keeps_its_launches_and_waits(processor, tmp_path, root):
    trace = load(record_opencl_example(root, tmp_path / "trace"))
    for format in "chrome", "perfetto":
        read(processor, trace, tmp_path, format)
        slices = processor.value("select count(*) from slice")
        # In JSON, each launch holds the runtime call that HolisticTraceAnalysis needs.
        extra = trace.count("launches") if format == "chrome" else 0
        assert slices == sum(map(trace.count, SLICE_TABLES)) + extra
        arrows = Counter(
            processor.rows(
                """
            select tail.category, head.category from flow
            join slice tail on tail.id = slice_out join slice head on head.id = slice_in"""
            )
        )
        launched = sum(n for (tail, _), n in arrows.items() if tail in HOST_EVENTS)
        assert launched == trace.count("device_events")
        assert arrows["Memcpy", "Kernel"] and arrows["Kernel", "Memcpy"]


def test_protobufs_own_parser_knows_every_field(tmp_path):
    protos = pytest.importorskip(
        "perfetto.protos.perfetto.trace.perfetto_trace_pb2", reason="needs perfetto"
    )
    parsed = protos.Trace.FromString(
        exported(everything(), tmp_path, "perfetto").read_bytes()
    )
    size = parsed.ByteSize()
    parsed.DiscardUnknownFields()
    assert parsed.ByteSize() == size
    times = [p.timestamp for p in parsed.packet if p.HasField("track_event")]
    assert (min(times), max(times)) == (0, 20_000)


@pytest.mark.parametrize("bits", [1, 7, 8, 14, 15, 35, 62])
def test_columns_of_varints_read_back(tmp_path, bits):
    protos = pytest.importorskip(
        "perfetto.protos.perfetto.trace.perfetto_trace_pb2", reason="needs perfetto"
    )
    times = (
        np.random.default_rng(bits).integers(2**bits, size=64) >> np.arange(64) % bits
    )
    with (tmp_path / "packets").open("wb") as file:
        perfetto.write_rows(file, 64, perfetto._events(times, [perfetto._INSTANT]))
    parsed = protos.Trace.FromString((tmp_path / "packets").read_bytes())
    assert [packet.timestamp for packet in parsed.packet] == times.tolist()
