"""MindSpore's files, against its own decoder's reading and its own totals."""

import csv
import gzip
import json
import random
import shutil
import struct
from collections import Counter
from decimal import Decimal

import pytest

from tests.analysis.asking import ask_everything
from tracebind.analysis import TraceError, load
from tracebind.analysis.readers.mindspore import names

NO_FLOW = 2**64 - 1
KERNEL = "Kernel::KernelLaunch::Default/MatMul-op0"


def field(kind, value):
    return struct.pack("<HI", kind, len(value)) + value


def record(fixed, texts):
    return field(0, fixed + b"".join(field(k, t.encode()) for k, t in texts.items()))


def new(name, start, end, *, tid=7, step=1, module=4, event=4):
    numbers = tid, NO_FLOW, step, start, end, 42, module, event, 0, -1, 0, 0, 0
    return record(struct.pack("<5Qi3Hb3?", *numbers), {14: name, 13: name})


def old(name, start, end, *, flow=NO_FLOW, texts=None):
    fixed = struct.pack("<3q6Qb?", start, end, 0, 42, 7, 7, 0, flow, 1, 0, False)
    return record(fixed, {**(texts or {}), 3: name})


def write(folder, name, *records):
    file = folder / "FRAMEWORK" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"".join(records))
    return file


def timeline(trace):
    return sorted(
        tuple(row.values())
        for row in trace.rows(
            """select api::varchar as name, start_ns, duration_ns, tid from launches
               union all select name, start_ns, duration_ns, tid from spans
               union all select name, time_ns, 0, tid from instants"""
        )
    )


def ns(microseconds):
    return int(Decimal(microseconds) * 1000)


@pytest.mark.parametrize("part", ["", "mindspore.op_range"])
def test_op_range_sample_matches_mindspores_decoder(samples, part):
    folder = samples / "mindspore_op_range"
    expected = json.loads((folder / "expected.json").read_text())
    trace = load(folder / part)
    assert timeline(trace) == sorted(
        (r["name"], ns(r["ts_us"]), ns(r["dur_us"]) * (r["name"] != "flow"), r["tid"])
        for r in expected["records"]
    )
    tables = [names.MODULES, names.EVENTS, names.STAGES]
    assert list(map(list, tables)) == list(expected["enums"].values())
    assert (trace.format, trace.lost) == ("mindspore", 0)
    assert trace.table("processes")["pid"].to_pylist() == [42]


def test_op_range_sample_has_steps_shapes_flows_and_loading(samples):
    trace = load(samples / "mindspore_op_range")
    assert trace.rows(
        "select l.api, step, brief from launches l join configs c on c.id = config_id"
        " order by step"
    ) == [
        {"api": KERNEL, "step": step, "brief": "float32[8,16], float32[16,32]"}
        for step in (1, 2)
    ]
    loading = trace.rows("select distinct name from spans where event = 'Dataloader'")
    assert loading == [{"name": "Dataset::Pipeline::GetNext"}]
    flow = trace.rows("select args from instants where name = 'flow' order by time_ns")
    assert json.loads(flow[0]["args"])["to"] == KERNEL
    assert trace.table("steps")["duration_ns"].to_pylist() == [90_000, 90_000]


def test_layout_2_4_converts_ticks_exactly(tmp_path):
    ticks, origin = 9_007_199_254_740_993_000, 1_798_172_867_782_989_971
    inputs = {5: "8,16|16,-1", 4: "Float16|Float16", 6: "net.py:3|main.py:9"}
    write(
        tmp_path,
        "op_range_3",
        old("flow", ticks + 13, ticks + 26, flow=5),
        old(KERNEL, ticks + 26, ticks + 2626, flow=5, texts=inputs),
        old("Dataset::Pipeline::GetNext", ticks + 5200, ticks + 7800),
        old("mark", ticks + 7800, ticks + 7800, texts={9: "batch:8;queue:2"}),
    )
    info = {"system_cnt": ticks, "system_time": origin}
    (tmp_path / "profiler_info_3.json").write_text(json.dumps(info))
    trace = load(tmp_path)
    assert (trace.ranks, trace.warnings) == ([3], [])
    assert timeline(trace) == [
        ("Dataset::Pipeline::GetNext", origin + 2000, 1000, 7),
        (KERNEL, origin + 10, 1000, 7),
        ("mark", origin + 3000, 0, 7),
    ]
    assert trace.table("configs")["brief"].to_pylist() == [
        "float16[8,16], float16[16,?]"
    ]
    assert trace.table("launches")["source"].to_pylist() == ["net.py:3"]
    assert trace.table("spans")["event"].to_pylist() == ["Dataloader"]
    args = trace.table("instants")["args"][0].as_py()
    assert json.loads(args) == {"batch": "8", "queue": "2"}


def test_layout_2_10_takes_its_clock_from_the_run(tmp_path):
    write(tmp_path, "mindspore.op_range", new("Add", 1050, 1100))
    assert "100 MHz is assumed" in load(tmp_path).warnings[0]

    host = tmp_path / "PROF_000001" / "host"
    host.mkdir(parents=True)
    (host / "host_start.log").write_text(
        "[Host]\nclock_monotonic_raw: 700\ncntvct: 1000\n"
    )
    start = {"collectionTimeBegin": "1798172867782989", "clockMonotonicRaw": "200"}
    (host / "start_info").write_text(json.dumps(start))
    (host / "info.json").write_text('{"CPU": [{"Frequency": "50.000"}]}')
    name = "Kernel::KernelLaunch::Add"
    assert timeline(load(tmp_path)) == [(name, 1798172867782990500, 1000, 7)]

    given = {"time_parameters": {"freq": 25, "cntvct": 1050, "localtime_diff": 9}}
    (tmp_path / "profiler_info_0.json").write_text(json.dumps(given), "utf-8-sig")
    assert timeline(load(tmp_path)) == [(name, 9, 2000, 7)]


@pytest.mark.parametrize("frequency", [0, "fast", None, "1e999999999"])
def test_a_bad_clock_is_a_clear_error(tmp_path, frequency):
    write(tmp_path, "mindspore.op_range", new("Add", 1, 2))
    info = {"time_parameters": {"freq": frequency}}
    (tmp_path / "profiler_info_0.json").write_text(json.dumps(info))
    with pytest.raises(TraceError, match="freq"):
        load(tmp_path)


@pytest.mark.parametrize("make", [new, old])
def test_a_renamed_file_is_known_by_its_content(tmp_path, make):
    (tmp_path / "trace é.bin").write_bytes(make(KERNEL, 260, 520))
    assert load(tmp_path / "trace é.bin").count("launches") == 1


def test_a_folder_of_runs_is_a_folder_of_ranks(tmp_path):
    for rank in (0, 1):
        run = tmp_path / f"host_{rank}_ascend_ms"
        write(run, "mindspore.op_range", new("Add", 1, 2 + rank))
        (run / f"profiler_info_{rank}.json").write_text("{}")
    rows = load(tmp_path).rows("select rank, duration_ns from launches order by rank")
    assert rows == [{"rank": 0, "duration_ns": 10}, {"rank": 1, "duration_ns": 20}]


def test_records_that_cannot_be_used_are_counted(tmp_path):
    broken = bytearray(new("Broken", 5, 6))
    broken[62] = 200
    records = new("A", 0, 5), broken, new("B", 9, 5), new("C", 1, 2, module=99)
    trace = load(write(tmp_path, "mindspore.op_range", *records))
    assert timeline(trace) == [("Unknown99::KernelLaunch::C", 10, 10, 7)]
    assert trace.lost == 3


@pytest.mark.parametrize(
    ("make", "name"), [(new, "mindspore.op_range"), (old, "op_range_0")]
)
def test_a_file_cut_at_any_byte_keeps_its_whole_records(tmp_path, make, name):
    one = len(make(KERNEL, 1, 2))
    data = b"".join(make(KERNEL, 260 * n, 260 * n + 26) for n in (1, 2, 3))
    for length in range(len(data) + 1):
        file = write(tmp_path, name, data[:length])
        if length < one:
            with pytest.raises(TraceError, match=f"{length} bytes were lost"):
                load(file)
            continue
        trace = load(file)
        assert trace.count("launches") == length // one
        assert trace.lost == (length % one > 0)
        assert not trace.lost or f"last {length % one} bytes" in trace.warnings[-1]


@pytest.mark.parametrize("mode", ["graph", "pynative"])
@pytest.mark.parametrize(
    "part", ["", "ASCEND_PROFILER_OUTPUT/trace_view.json", "FRAMEWORK"]
)
def test_cpu_samples_match_mindspores_own_totals(samples, mode, part):
    run = samples / "mindspore_cpu_profile" / mode
    with (run / "FRAMEWORK" / "cpu_op_detail_info_0.csv").open() as table:
        expected = list(csv.DictReader(table))
    trace = load(run / part)
    rows = trace.rows(
        "select api, count(*), sum(duration_ns) from launches group by api"
    )
    assert sorted(tuple(row.values()) for row in rows) == sorted(
        (
            op["full_op_name"],
            int(op["op_occurrences"]),
            int(Decimal(op["op_total_time(ms)"]) * 10**6),
        )
        for op in expected
    )
    assert trace.table("processes")["pid"].to_pylist() == [int(expected[0]["pid"])]
    assert (trace.format, trace.warnings) == ("mindspore", [])


def test_cpu_operators_have_exact_times_modules_and_shapes(samples):
    trace = load(samples / "mindspore_cpu_profile" / "graph")
    rows = trace.rows("""select start_ns, module, brief from launches l
           left join configs c on c.id = config_id order by start_ns""")
    assert rows[0]["start_ns"] == 1798172867782989971
    assert rows[0]["brief"].startswith("unknown[8,16], unknown[32,16]")
    modules = Counter(row["module"] for row in rows)
    assert (modules["0-Dense"], modules["1-ReLU"], modules["2-Dense"]) == (6, 3, 6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gzip"])
def test_a_timeline_as_people_save_it(samples, tmp_path, encoding):
    original = (
        samples / "mindspore_cpu_profile/graph/ASCEND_PROFILER_OUTPUT/trace_view.json"
    )
    text = json.dumps(json.loads(original.read_text()), indent=1).replace("\n", " \r\n")
    data = gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding)
    (tmp_path / "view").write_bytes(data)
    assert timeline(load(tmp_path / "view")) == timeline(load(original))


@pytest.mark.parametrize(
    "part",
    [
        "ASCEND_PROFILER_OUTPUT/trace_view.json",
        "FRAMEWORK/cpu_op_execute_timestamp_0.txt",
    ],
)
def test_cut_cpu_output_invents_nothing(samples, tmp_path, part):
    original = samples / "mindspore_cpu_profile" / "graph" / part
    whole, data = set(timeline(load(original))), original.read_bytes()
    for length in range(len(data) // 5, len(data) - 2, len(data) // 60):
        (tmp_path / "cut").write_bytes(data[:length])
        trace = load(tmp_path / "cut")
        assert set() < set(timeline(trace)) <= whole
        assert trace.lost or data[length - 1 : length].isspace()


@pytest.mark.parametrize(
    "run",
    [
        "mindspore_op_range",
        "mindspore_cpu_profile/graph",
        "mindspore_cpu_profile/pynative/FRAMEWORK",
    ],
)
def test_damage_gives_a_trace_or_a_clear_error(samples, tmp_path, run):
    folder = shutil.copytree(
        samples / run, tmp_path / "run", copy_function=shutil.copyfile
    )
    files = {f: f.read_bytes() for f in sorted(folder.rglob("*")) if f.is_file()}
    rng, loaded = random.Random(5), 0
    for _ in range(60):
        for file, original in files.items():
            data = bytearray(original)
            for _ in range(rng.randrange(4)):
                at = rng.randrange(len(data))
                data[at : at + rng.choice((1, 1, 1, 8))] = rng.choice(
                    (rng.randbytes(1), b"\xff", b"9", b"-", b"\xff" * 8)
                )
            file.write_bytes(data)
        try:
            trace = load(folder)
        except TraceError:
            continue
        loaded += 1
        for table in ("launches", "spans", "steps", "instants", "configs", "processes"):
            trace.table(table).validate(full=True)
    assert loaded > 30


@pytest.mark.parametrize(
    ("make", "name"), [(new, "mindspore.op_range"), (old, "op_range_0")]
)
def test_damage_to_either_layout_gives_a_trace_or_a_clear_error(tmp_path, make, name):
    inputs = (
        {"texts": {5: "8,16|4", 4: "Float16|Int8", 6: "a.py:1"}} if make is old else {}
    )
    events = (KERNEL, "flow", "Dataset::GetNext", KERNEL)
    original = b"".join(
        make(e, 260 * n, 260 * n + 99, **inputs) for n, e in enumerate(events, 1)
    )
    loaded = 0
    for seed in range(80):
        rng, data = random.Random(seed), bytearray(original)
        for _ in range(rng.choice([1, 4, 20])):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 63, 127, 128, 255])
        try:
            trace = load(write(tmp_path, name, data))
        except TraceError:
            continue
        ask_everything(trace)
        loaded += 1
    assert loaded > 50


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    file = write(tmp_path, "mindspore.op_range", new("Add", 1, 2))
    with file.open("ab") as stream:
        stream.truncate(3 << 30)
    with pytest.raises(TraceError, match="at most 2.0 GiB"):
        load(file)


def test_two_runs_of_one_rank_are_not_added_up_in_silence(samples):
    (warning,) = load(samples / "mindspore_cpu_profile").warnings
    assert "different runs" in warning and "graph" in warning and "pynative" in warning
