import threading

import numpy as np
import pytest
from networks import hands

from pbconv.base import blas, crew, products


def test_jobs_run_at_once_and_share_no_further():
    meeting, seen = threading.Barrier(3, timeout=30), []

    def job():
        meeting.wait()
        crew.share([lambda: seen.append(crew.hands())] * 2)

    before = threading.active_count()
    with hands(3), crew.engaged():
        assert crew.hands() == 3
        crew.share([job] * 3)
    assert seen == [1] * 6
    assert (crew.hands(), threading.active_count()) == (1, before)


def test_blas_has_one_thread_in_every_job():
    seen = []
    with crew.engaged():
        crew.share([lambda: seen.append(blas.usable_cores())] * 8)
    assert seen == [1] * 8


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_in_any_thread_reaches_the_caller_who_can_go_on(failing):
    meeting, done = threading.Barrier(2, timeout=30), []

    def job(index):
        meeting.wait()
        if index == failing:
            raise KeyError(index)

    with hands(2), crew.engaged():
        with pytest.raises(KeyError, match=str(failing)):
            crew.share([lambda: job(0), lambda: job(1)])
        for _ in range(200):
            crew.share([lambda: done.append(1)] * 3)
            assert len(done) % 3 == 0
    assert len(done) == 600


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize("count", [1, 2, 5, 40])
@pytest.mark.parametrize("size", [1, 7, 28])
def test_spans_cover_the_range(size, count, step):
    parts = [range(size)[span] for span in crew.spans(size, count, step)]
    assert [index for part in parts for index in part] == list(range(size))
    assert all(parts) and len(parts) <= count
    assert all(part.start % step == 0 for part in parts)


@pytest.mark.parametrize("dtype", ["float32", "int64", "complex128"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((50, 9), (9, 7)),
        ((1, 9), (9, 70)),
        ((5, 1, 4, 9), (2, 9, 7)),
        ((2, 40, 9), (9, 7)),
        ((4, 9), (1, 9, 33)),
        ((0, 9), (9, 7)),
    ],
)
def test_shared_products(left, right, dtype, monkeypatch):
    monkeypatch.setattr(products, "LEAST_JOB_WORK", 1)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in (left, right))
    with hands(3), crew.engaged():
        np.testing.assert_array_equal(products.matmul(a, b), a @ b, strict=True)
