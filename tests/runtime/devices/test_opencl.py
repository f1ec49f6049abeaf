"""The OpenCL timer and executor, on a real driver."""

import json
import threading
import time
import weakref

import numpy as np
import pytest

from tracebind import Kernel, MicroBatch, Profiler, TracerEventType
from tracebind.analysis import load

pytestmark = pytest.mark.frameworks
cl = pytest.importorskip("pyopencl", reason="needs pyopencl")

SIZE = 256
SOURCE = """kernel void spin(global float *x) {
    float v = 0;
    for (int i = 0; i < 20000; i++) v = v * 0.5f + 1;
    x[get_global_id(0)] += v;
}"""


@pytest.fixture(scope="module")
def context():
    try:
        return cl.create_some_context(interactive=False)
    except cl.Error:
        pytest.skip("needs an OpenCL driver, such as pocl-opencl-icd")


def new_queue(context):
    return cl.CommandQueue(
        context, properties=cl.command_queue_properties.PROFILING_ENABLE
    )


@pytest.fixture
def queue(context):
    return new_queue(context)


@pytest.fixture
def x(context):
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(context, flags, hostbuf=np.zeros(SIZE, np.float32))


@pytest.fixture(scope="module")
def bare(context):
    return cl.Kernel(cl.Program(context, SOURCE).build(), "spin")


@pytest.fixture
def spin(bare):
    def launch(queue, x, wait_for=None):
        return bare(queue, (SIZE,), None, x, wait_for=wait_for)

    return Kernel("test.spin", function=launch)


@pytest.fixture
def gate(context):
    """An event that holds a queue until `gate.open()`."""

    class Gate:
        event = cl.UserEvent(context)

        def open(self):
            if self.event.command_execution_status:
                self.event.set_status(cl.command_execution_status.COMPLETE)

    yield (gate := Gate())
    gate.open()


def test_device_time_is_the_drivers_on_the_hosts_clock(tmp_path, queue, x, spin, gate):
    with Profiler(tmp_path, device="opencl") as profiler:
        event = spin(queue, x, wait_for=[gate.event])
        # Neither the launch nor the step waited, or we would not get here.
        profiler.step()
        time.sleep(0.05)
        opened = time.monotonic_ns()
        gate.open()
        event.wait()
        finished = time.monotonic_ns()
    [row] = load(tmp_path).rows("select * from device_events")
    assert (row["api"], row["event"], row["timer"], row["step"]) == (
        "test.spin",
        "Kernel",
        "opencl",
        0,
    )
    assert row["end_ns"] - row["start_ns"] == event.profile.end - event.profile.start
    slack = 1_000_000
    assert opened - slack <= row["start_ns"] < row["end_ns"] <= finished + slack


def test_sync_enable_waits(tmp_path, queue, x, spin):
    with Profiler(tmp_path, device="opencl", sync_enable=True):
        assert spin(queue, x).command_execution_status == 0
    assert load(tmp_path).count("device_events") == 1


def test_copies_fills_and_arrays_are_timed_and_not_kept(tmp_path, queue, x):
    import pyopencl.array

    host = np.ones(SIZE, np.float32)
    alive = weakref.ref(host)
    array = pyopencl.array.to_device(queue, host.copy())
    with Profiler(tmp_path, device="opencl"):
        Kernel("pyopencl.enqueue_copy")(queue, x, host, is_blocking=False)
        del host
        assert alive() is None
        Kernel("pyopencl.enqueue_fill_buffer")(queue, x, np.float32(0), 0, x.size)
        doubled = Kernel("operator.add")(array, array)
        assert Kernel("test.same", function=lambda a: a)(doubled) is doubled
        Kernel("pyopencl.enqueue_marker")(queue)
        Kernel("numpy.ones")(3)
    trace = load(tmp_path)
    rows = trace.rows("select name, event from device_events order by start_ns")
    assert [tuple(row.values()) for row in rows] == [
        ("enqueue_copy", "Memcpy"),
        ("enqueue_fill_buffer", "Memset"),
        ("add", "Kernel"),
    ]
    assert not trace.warnings


def test_an_event_that_is_passed_up_counts_once(tmp_path, queue, x, spin):
    with Profiler(tmp_path, device="opencl"):
        Kernel("test.outer", function=lambda: spin(queue, x))()
    assert load(tmp_path).rows("select api from device_events") == [
        {"api": "test.spin"}
    ]


def test_untimed_work_is_counted(tmp_path, context, x, spin):
    plain = cl.CommandQueue(context)
    with Profiler(tmp_path, device="opencl"):
        for _ in range(3):
            spin(plain, x)
        Kernel("test.silent", function=lambda: None, device="opencl")()
    plain.finish()
    trace = load(tmp_path)
    assert (trace.count("device_events"), trace.lost) == (0, 4)
    assert "PROFILING_ENABLE" in str(trace.warnings)
    assert "returned no event" in str(trace.warnings)


def test_wait_for_on_another_queue_is_a_wait(tmp_path, context, queue, x, spin):
    with Profiler(tmp_path, device="opencl"):
        first = spin(queue, x)
        second = spin(queue, x, wait_for=[first])
        spin(new_queue(context), x, wait_for=[second])
    trace = load(tmp_path)
    _, source, held = trace.rows("select * from device_events order by start_ns")
    record, wait = trace.rows("select * from syncs order by op")
    assert source["stream"] != held["stream"] and source["context"] == held["context"]
    assert (record["launch_id"], wait["launch_id"]) == (
        source["launch_id"],
        held["launch_id"],
    )
    assert source["end_ns"] == record["end_ns"] <= wait["end_ns"] <= held["start_ns"]


def test_queues_and_threads_wait_for_each_other(tmp_path, context, x, spin, gate):
    host = np.zeros(SIZE, np.float32)
    static = Kernel(
        "test.spin", TracerEventType.StaticKernelLaunch, function=spin.__wrapped__
    )
    copy = Kernel("pyopencl.enqueue_copy", TracerEventType.StaticKernelLaunch)
    queues = {name: new_queue(context) for name in "ab"}
    with Profiler(tmp_path), MicroBatch(queues) as batch:
        a, b, cpu = (batch.stream(name) for name in ("a", "b", "cpu"))
        a.launch(static, a.native, x, [gate.event])
        b.wait(a.record("spun"))
        b.launch(copy, b.native, host, x, is_blocking=False)
        cpu.wait(b.record("copied"))
        total = cpu.launch(np.sum, host)
        a.wait(cpu.record("summed"))
        handle = a.output(a.launch(float, total), "total")
        time.sleep(0.02)
        assert not handle.done()
        gate.open()
    assert handle.result() == 2 * SIZE
    trace = load(tmp_path)
    spun, copied = trace.rows("select * from device_events order by start_ns")
    assert (spun["stream_name"], copied["stream_name"]) == ("a", "b")
    [wait] = trace.rows("select * from syncs where op = 'wait' and name = 'spun'")
    assert (wait["stream"], wait["launch_id"]) == (
        copied["stream"],
        copied["launch_id"],
    )
    assert wait["start_ns"] < spun["start_ns"] < spun["end_ns"] <= wait["end_ns"]


def test_a_wait_on_the_device_has_a_time_limit(context, x, spin, gate):
    queues = {name: new_queue(context) for name in "ab"}
    with (
        pytest.raises(TimeoutError, match='"b" waited 0.05 s for the event "spun"'),
        MicroBatch(queues, timeout=0.05) as batch,
    ):
        a, b = batch.stream("a"), batch.stream("b")
        a.launch(spin, a.native, x, [gate.event])
        b.wait(a.record("spun"))


def test_a_device_stream_launches_on_the_calling_thread(queue):
    with MicroBatch({"a": queue}) as batch:
        a = batch.stream("a")
        assert (
            a.output(a.launch(threading.get_ident), "id").result()
            == threading.get_ident()
        )


def test_an_unordered_queue_is_no_stream(context):
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(ValueError, match="in-order"):
        MicroBatch({"a": cl.CommandQueue(context, properties=unordered)})


def test_the_example(context, tmp_path, root, python, cli):
    folder = root / "examples" / "opencl"
    python("import main; main.main('trace')", env={"PYTHONPATH": str(folder)})
    trace = load(tmp_path / "trace")
    assert not trace.warnings
    kinds = trace.rows(
        "select event, count(*) as n from device_events group by 1 order by 1"
    )
    assert kinds == [{"event": "Kernel", "n": 24}, {"event": "Memcpy", "n": 24}]
    waits = trace.rows(
        "select name, count(*) as n from syncs where op = 'wait' group by 1 order by 1"
    )
    assert waits == [
        {"name": "loaded", "n": 12},
        {"name": "process.y_written", "n": 12},
    ]
    [rank] = json.loads(cli("streams", "trace", "--json").stdout)["ranks"]
    assert rank["compute_us"] > 0 and rank["other_us"] > 0
    assert rank["races"] == []
