"""A small Chrome trace, in the form that PyTorch writes."""

import json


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


TEXT = json.dumps(DOCUMENT, ensure_ascii=False, indent=1)
