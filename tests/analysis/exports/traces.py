"""Small made-up traces for the tests of the exports and the report."""

import json
import random
import subprocess
import sys

import pytest

from tracebind.analysis import Builder, Trace
from tracebind.analysis.exports import export
from tracebind.configs.values import Config, Tensor

HOSTILE = [
    'a"b',
    "C:\\new\\t.py",
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "<!-- $title ${data}",
    "=1+1",
    "two\nlines\tand a tab",
    "ends in a backslash\\",
    "é 漢 😀 \u2028",
    "__proto__",
]
MATRIX = Tensor("numpy", (4, 4), "float32", (4, 1))
START = 7_000_000_000


def launch(builder, name, start, end, **more):
    event = "DygraphKernelLaunch"
    return builder.launch(f"ops.{name}", start, end, name=name, event=event, **more)


def everything():
    """One of each thing that a timeline can hold."""
    b, t = Builder(pid=10), START
    b.add("processes", wall_offset_ns=1_700_000_000_000_000_000)
    b.add("threads", tid=0, name="MainThread")
    b.step(0, t, t + 10_000)
    b.step(1, t + 10_000, t + 20_000, partial=True)
    b.span("layer", t + 100, t + 9_000, event="Forward")
    config = Config("ops.matmul", (MATRIX, MATRIX), (("axis", 0),))
    first = launch(b, "matmul", t + 1_001, t + 3_503, config=config, result=MATRIX)
    launch(b, "inner", t + 2_000, t + 2_500, status="raised")
    second = launch(b, "tanh", t + 4_000, t + 4_400)
    launch(b, "stuck", t + 15_000, None, tid=5)
    one = {"device": 0, "stream": 1, "stream_name": "compute"}
    two = {"device": 0, "stream": 2, "stream_name": "side"}
    work = {"event": "Kernel", "timer": "opencl"}
    for name, start, end, cause, stream in (
        ("matmul", 3_600, 6_000, first, one),
        ("tanh", 6_100, 7_000, second, two),
    ):
        times = {"start_ns": t + start, "end_ns": t + end}
        b.add("device_events", name=name, launch=cause, **times, **stream, **work)
    for op, start, end, cause, stream in (
        ("record", 6_000, 6_000, first, one),
        ("wait", 4_400, 6_050, second, two),
    ):
        row = {"op": op, "name": "ready", "event_id": 1, "launch": cause}
        row |= {"start_ns": t + start, "end_ns": t + end}
        b.add("syncs", **row, device=0, stream=stream["stream"])
    block = {"place": "cpu", "address": 64, "size": 4096, "peak": 4096}
    b.add("memory", time_ns=t + 1_500, event="Allocate", current=4096, **block)
    b.add("memory", time_ns=t + 12_000, event="Free", current=0, **block)
    for time, value in (500, 0.25), (11_000, -0.125), (12_000, float("nan")):
        b.add("counters", time_ns=t + time, name="loss", value=value)
    args = '{"path": "a.pt", "size": 3, "best": true, "loss": NaN, "more": [1e999]}'
    b.add("instants", time_ns=t + 9_500, name="saved", event="UserDefined", args=args)
    b.warn("12 launches were lost: the disk is full", lost=12)
    return Trace([b.build()])


def hostile():
    b = Builder()
    for index, name in enumerate(HOSTILE):
        t = START + 1_000 * index
        b.span(name, t, t + 900, event="Forward")
        cause = b.launch(
            name, t + 100, t + 500, config=Config(name, (name,)), result=name
        )
        b.add("threads", tid=index, name=name)
        b.add("counters", time_ns=t, name=name, value=1.0)
        args = json.dumps({name: name, "lone": "\ud800"})
        b.add("instants", time_ns=t, name=name, event=name, args=args)
        stream = {"device": 0, "stream": index, "stream_name": name, "event": "Kernel"}
        b.add(
            "device_events",
            name=name,
            start_ns=t + 200,
            end_ns=t + 600,
            launch=cause,
            **stream,
        )
        block = {"place": name, "address": 8, "size": 8, "current": 8, "peak": 8}
        b.add("memory", time_ns=t + 200, event="Allocate", **block)
        b.warn(name)
    return Trace([b.build()])


def tangled(seed, count=300):
    """Intervals that overlap, touch and coincide at random, and a trace of them."""
    chance, b, intervals = random.Random(seed), Builder(), []
    for index in range(count):
        start = chance.randrange(2 * count)
        end = start + chance.choice([0, 1, 1, 2, 3, 8, 40, count])
        add = chance.choice([b.launch, b.span])
        add(f"s{index}", START + start, START + end, tid=chance.randrange(2))
        intervals.append((f"s{index}", start, end - start))
    first = min(start for _, start, _ in intervals)
    shifted = [(name, start - first, length) for name, start, length in intervals]
    return Trace([b.build()]), sorted(shifted)


def exported(trace, folder, format="chrome", **options):
    path = folder / f"as-{format}"
    export(trace, path, format, **options)
    return path


def strict_json(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(path.read_bytes().decode("utf-8"), parse_constant=refuse)


def record_opencl_example(root, folder):
    pytest.importorskip("pyopencl", reason="needs pyopencl")
    script = root / "examples" / "opencl" / "main.py"
    subprocess.run([sys.executable, script, folder], check=True, timeout=300)
    return folder
