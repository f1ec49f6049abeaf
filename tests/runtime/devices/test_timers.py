"""The registry and the collection of device time, with a device that tests control."""

import time

import pytest

import tracebind
from tracebind import DeviceEvent, DeviceTimer, Kernel, Profiler, TracerEventType
from tracebind.analysis import load
from tracebind.runtime.devices import backlog


class Job:
    def __init__(self, outcome=None):
        self.outcome = outcome

    def finish(self):
        now = time.monotonic_ns()
        self.outcome = [
            DeviceEvent(now, now + 500, TracerEventType.Memcpy, 1, 2, 3, 64)
        ]
        return self


class JobTimer(DeviceTimer):
    def after(self, token, launch_ns, result):
        return result if isinstance(result, Job) else None

    def poll(self, work):
        if isinstance(work.outcome, Exception):
            raise work.outcome
        return work.outcome

    def wait(self, work):
        return work.finish().outcome


tracebind.register_device_timer("jobs", JobTimer)


def kernel(**options):
    return Kernel("test.submit", function=lambda job: job, **options)


@pytest.mark.parametrize(
    ("api", "profiler", "count"),
    [("jobs", None, 1), (None, "jobs", 1), ("cpu", "jobs", 0), (None, "cpu", 0)],
)
def test_a_timer_is_chosen_by_the_api_or_the_profiler(tmp_path, api, profiler, count):
    with Profiler(tmp_path, device=profiler):
        kernel(device=api)(Job()).finish()
    rows = load(tmp_path).rows(
        """select api, name, event, timer, device, context, stream, bytes,
        end_ns - start_ns from device_events"""
    )
    expected = ("test.submit", "submit", "Memcpy", "jobs", 1, 2, 3, 64, 500)
    assert [tuple(row.values()) for row in rows] == [expected] * count


def test_sync_enable_waits_after_each_launch(tmp_path):
    with Profiler(tmp_path, device="jobs", sync_enable=True):
        assert kernel()(Job()).outcome
    assert load(tmp_path).count("device_events") == 1


def test_work_that_never_ends_is_counted_and_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "PATIENCE_S", 0.05)
    submit = kernel()
    with Profiler(tmp_path, device="jobs") as profiler:
        submit(Job())
        for _ in range(5000):
            submit(Job().finish())
        profiler.step()
        assert load(tmp_path).count("device_events") > 4000
    trace = load(tmp_path)
    assert (trace.count("device_events"), trace.lost) == (5000, 1)
    assert "had not finished" in str(trace.warnings)


@pytest.mark.parametrize(
    ("device", "outcome", "message"),
    [
        ("jobs", OSError("driver gone"), "OSError: driver gone"),
        ("jobs", [DeviceEvent(5, 4)], "ends before it starts"),
        ("jobs", [DeviceEvent(4, 5, TracerEventType.Forward)], "not a Kernel"),
        ("jobs", "nonsense", "the timer raised"),
        ("npu", None, "register_device_timer"),
    ],
)
def test_a_failing_timer_is_counted_and_never_raises(
    tmp_path, device, outcome, message
):
    submit, job = kernel(device=device), Job(outcome)
    with Profiler(tmp_path):
        assert [submit(job) for _ in range(3)] == [job] * 3
    trace = load(tmp_path)
    assert (trace.count("launches"), trace.lost) == (3, 3)
    assert message in str(trace.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "jobs"}, "No launch queued work"),
        ({"sync_enable": True}, "no effect"),
    ],
)
def test_an_option_that_did_nothing_says_so(tmp_path, options, message):
    with Profiler(tmp_path, **options):
        kernel()(None)
    assert message in str(load(tmp_path).warnings)


def test_bad_names(tmp_path):
    with pytest.raises(ValueError, match='unknown device "opnecl".*"opencl"'):
        Profiler(tmp_path, device="opnecl").start()
    with pytest.raises(ValueError, match="built in"):
        tracebind.register_device_timer("cuda", JobTimer)
    assert not tracebind.is_enabled()


def test_a_missing_library_names_its_extra(python):
    done = python(
        """
        import sys, tracebind
        sys.modules["pyopencl"] = None
        tracebind.Profiler("out", device="opencl").start()
        """,
        code=1,
    )
    assert 'pip install ".[opencl]"' in done.stderr
