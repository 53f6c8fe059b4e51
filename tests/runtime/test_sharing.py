"""What runs share: buffers, plans, threads and BLAS's settings."""

import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from networks import Network, assert_near, assert_same_as_plain
from sketches import FLOAT, Sketch

import pbconv
from pbconv.base import workspace
from pbconv.runtime.threads import SplitPlan


def network(shape=(4, 64, 64, 16)):
    net = Network(0, shape)
    net.hidden = net.add("Relu", net.conv("x", (3, 3), 32))
    net.add("Tanh", net.conv(net.hidden, (3, 3), 1, op="DepthwiseConv2dNative"), name="y")
    return net


def blas_threads():
    """SciPy brings a BLAS of its own, which pbconv does not use."""
    libraries = threadpoolctl.threadpool_info()
    return [found["num_threads"] for found in libraries if "scipy.libs" not in found["filepath"]]


@pytest.fixture
def splits(monkeypatch):
    found, call = [], SplitPlan.__call__
    monkeypatch.setattr(SplitPlan, "__call__", lambda *args: found.append(1) or call(*args))
    return found


@pytest.mark.parametrize("batch", [1, 4])
def test_results_are_the_callers_own(batch):
    net = network()
    model, x = net.load(), net.values(batch, *net.shape[1:])
    given = x.copy()
    first = model.run({"x": x}, ["y", net.hidden, "x"])
    kept = {name: value.copy() for name, value in first.items()}
    model.run({"x": -x}, ["y", net.hidden, "x"])
    for name, value in first.items():
        assert value.flags.owndata and value.flags.writeable
        np.testing.assert_array_equal(value, kept[name])
    np.testing.assert_array_equal(x, given)


def test_a_buffer_is_reused_only_when_nothing_sees_it():
    with workspace.borrowed():
        first = workspace.empty((2**18,))
        address, corner = first.ctypes.data, first[:1]
        del first
        assert not np.shares_memory(held := workspace.empty((2**18,)), corner)
        del corner
        assert workspace.empty((2**17,)).ctypes.data == address != held.ctypes.data


@pytest.mark.parametrize("batch", [1, 4])
def test_threads_may_run_one_model_at_once(batch):
    net, before = network(), blas_threads()
    inputs = [net.values(batch, *net.shape[1:]) for _ in range(12)]
    model, plain = net.load(), net.load(optimize=False)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: model.run({"x": x})["y"], inputs))
    for x, result in zip(inputs, results):
        assert_near(result, plain.run({"x": x})["y"])
    assert blas_threads() == before


def test_memory_stays_bounded_while_shapes_change():
    net = network()
    net.feed("x", FLOAT, (None, None, None, 16))
    model = net.load()

    def used_after(widths):
        for width in widths:
            model.run({"x": np.ones((1, 24, width, 16), np.float32)})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        settled = used_after(range(200, 180, -1))
        assert used_after(range(180, 20, -1)) < settled + 2**19
    finally:
        tracemalloc.stop()


def test_a_batch_is_split_only_where_its_items_do_not_meet(splits):
    net = network((5, 64, 64, 16))
    feeds = {"x": net.values(*net.shape)}
    assert_same_as_plain(net, feeds, [net.add("Reshape", "y", [5 * 64, -1])])
    assert splits
    splits.clear()
    for mixed in (
        net.add("Sub", "y", net.add("Mean", "y", [0])),
        net.add("Reshape", "y", [64, -1]),
        net.add("Transpose", net.add("Reshape", "y", [5, 64, 64, 32]), [1, 0, 2, 3]),
        net.add("Mul", "y", net.values(5, 1, 1, 1)),
        net.add("Reshape", net.add("Mul", "y", net.values(5, 64, 64, 32)), [-1, 32]),
    ):
        assert_same_as_plain(net, feeds, [mixed])
    assert not splits


@pytest.mark.parametrize("cores", [1, 2])
def test_large_early_tensors_are_made_for_one_item_and_late_ones_for_many(cores, splits):
    net = network((7, 160, 160, 16))
    gain = net.add("Exp", net.feed("gain", FLOAT))
    small = net.add("Mean", net.add("Mul", "y", gain), [1, 2])
    late = net.add("AddV2", net.add("Mul", small, gain), net.add("Sum", small, [1], keep_dims=True))
    feeds = {"x": net.values(*net.shape), "gain": 0.5}
    expected = net.load(optimize=False).run(feeds, [late, net.hidden])
    for name, value in net.load(threads=cores).run(feeds, [late, net.hidden]).items():
        assert_near(value, expected[name], 1e-4)
    assert splits


def test_a_failure_in_any_part_of_a_batch_is_reported(splits):
    net = network()
    indices = net.add("Cast", net.add("Max", "x", [1, 2, 3]), DstT=pbconv.base.dtypes.INT32)
    picked = net.add("GatherV2", [1.0, 2.0], indices, 0)
    x = np.zeros(net.shape, np.float32)
    x[-1] = 7
    with pytest.raises(pbconv.PbconvError, match=r"GatherV2.*7"):
        net.load().run({"x": x}, ["y", picked])
    assert splits


def test_threads_bounds_blas_during_a_run_only(forget_kernels):
    seen = []

    @pbconv.register_op("CountThreads", outputs={"y": "float32"})
    def count_threads(x):
        seen.extend(blas_threads())
        return x

    g, before = Sketch(), blas_threads()
    g.add("CountThreads", g.feed("x", FLOAT), name="y")
    g.load(threads=1).run({"x": 1}, ["y"])
    assert set(seen) == {1}
    assert blas_threads() == before


def test_one_thread_starts_no_other(monkeypatch):
    monkeypatch.delattr(threading.Thread, "start")
    net = network()
    assert net.load(threads=1).run({"x": net.values(*net.shape)})["y"].shape == (4, 64, 64, 32)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_threads_must_be_a_count(threads):
    with pytest.raises(pbconv.PbconvError, match="threads must be a positive int"):
        network().load(threads=threads)
