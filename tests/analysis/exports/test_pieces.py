"""The native joiner of rows, against Python's own formatting."""

import io
from decimal import Decimal

import numpy as np
import pytest

from tests import sanitizers
from tracebind.analysis.exports.pieces import (
    Decimals,
    Texts,
    chosen,
    only_where,
    write_rows,
)


def written(count, pieces):
    file = io.BytesIO()
    write_rows(file, count, pieces)
    return file.getvalue()


@pytest.mark.parametrize("seed", range(8))
def test_rows_are_what_python_would_write(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 3000))
    texts = [b"", *(rng.bytes(size) for size in rng.integers(2000, size=5))]
    choices = rng.integers(-1, len(texts), count)
    numbers = rng.integers(1 - 2**63, 2**63, count) >> rng.integers(64, size=count)
    numbers[:2] = 1 - 2**63, 2**63 - 1
    wanted = rng.random(count) < 0.5
    pieces = [chosen(texts, choices), b"=", Decimals(numbers), b",", b" "]
    pieces.append(Decimals(numbers, in_thousandths=True))
    rows = [
        [*texts, b""][choice] + f"={number}, {Decimal(number).scaleb(-3):f}".encode()
        for choice, number in zip(choices, numbers.tolist(), strict=True)
    ]
    assert written(count, pieces) == b"".join(rows)
    kept = [row for row, keep in zip(rows, wanted, strict=True) if keep]
    assert written(count, only_where(wanted, pieces)) == b"".join(kept)


def test_a_row_may_be_longer_than_a_portion():
    text = b"x" * 1_000_000
    assert (
        written(3, [chosen([text], np.zeros(3, np.int64)), b"!"]) == (text + b"!") * 3
    )


@pytest.mark.parametrize(
    "piece",
    [
        Decimals(np.arange(3)),
        Decimals(np.arange(2, dtype=np.int32)),
        Decimals(np.arange(4)[::2]),
        chosen([b"a"], np.arange(2)),
        Texts(b"a", np.array([0, 1, 9]), np.arange(2)),
        Texts(b"a", np.array([1, 0, 1]), np.arange(2)),
    ],
)
def test_a_column_that_does_not_fit_is_refused(piece):
    with pytest.raises(ValueError, match="row|outside|contiguous"):
        written(2, [piece])


def test_a_failed_write_reaches_the_caller():
    file = io.BytesIO()
    file.close()
    with pytest.raises(ValueError, match="closed"):
        write_rows(file, 1, [b"a"])


def test_the_sanitizers_find_no_fault(tmp_path):
    module = "analysis/exports/_rows"
    sanitizers.assert_clean(
        tmp_path, module, f"{module}.c", __file__, "-k", "not sanitizers"
    )
