"""Bounds on the threads of whichever BLAS is installed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

from pbconv.base import blas


def counts():
    return {library.get_num_threads() for library in blas._libraries()}


@pytest.fixture(autouse=True)
def two_threads():
    blas.usable_cores()
    with threadpoolctl.threadpool_limits(2, "blas"):
        if counts() != {2}:
            pytest.skip("this BLAS cannot be given two threads")
        yield


def test_a_bound_holds_in_another_thread_and_leaves_the_host_in_charge():
    def inside():
        with blas.bounded(1):
            return counts(), blas.usable_cores()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(inside).result() == ({1}, 1)
        assert counts() == {2}
        with threadpoolctl.threadpool_limits(1, "blas"):
            assert (counts(), blas.usable_cores()) == ({1}, 1)


def test_overlapping_bounds_are_undone_in_any_order():
    entered, left = threading.Event(), threading.Event()

    def outlast():
        with blas.bounded(1):
            entered.set()
            left.wait()
            return counts()

    with ThreadPoolExecutor(1) as pool:
        with blas.bounded(1):
            later = pool.submit(outlast)
            entered.wait()
        left.set()
        assert later.result() == {1}
    assert counts() == {2}


def test_a_bound_never_raises_the_count():
    with blas.bounded(1), blas.bounded(8):
        assert counts() == {1}
    with blas.bounded(8):
        assert counts() == {2}
