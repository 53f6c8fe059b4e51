import numpy as np
import pytest
from networks import Network, assert_near, labels
from sketches import FLOAT

from pbconv.base import dtypes
from pbconv.graph import Tensor

HALF = dtypes.FLOAT16


def constant(net, values, dtype=HALF):
    return net.add("Const", value=Tensor(np.asarray(values, dtype.numpy), dtype), dtype=dtype)


def product(dtype=HALF):
    net = Network(0, (2, 40))
    x = net.add("Cast", "x", DstT=dtype)
    net.product = net.add("MatMul", x, constant(net, net.values(40, 30), dtype))
    return net, {"x": net.values(*net.shape)}


def run_both(net, feeds, y):
    return (net.load(optimize=flag).run(feeds, [y])[y] for flag in (True, False))


@pytest.mark.parametrize("dtype", [HALF, dtypes.BFLOAT16])
def test_a_region_is_tuned_and_rounded_where_it_ends(dtype):
    net, feeds = product(dtype)
    scaled = net.add("Mul", net.add("Cast", net.product, DstT=FLOAT), net.values(30))
    y = net.add("Relu", net.add("Cast", scaled, DstT=dtype))
    assert labels(net.load(), feeds, [y]) == ["Cast", "Cast", "MatMul+Mul+Relu", "Cast"]
    found, wanted = run_both(net, feeds, y)
    assert found.dtype == wanted.dtype
    assert_near(found.astype("f"), wanted.astype("f"), 2e-3 if dtype is HALF else 2e-2)


def test_a_cast_there_and_back_still_rounds():
    net, feeds = product()
    scaled = net.add("Mul", net.add("Cast", net.product, DstT=FLOAT), 1.001)
    y = net.add("Cast", net.add("Cast", scaled, DstT=HALF), DstT=FLOAT)
    found = net.load().run(feeds, [y])[y]
    np.testing.assert_array_equal(found, found.astype(np.float16))


def test_arithmetic_outside_a_region_rounds_at_each_step():
    net, feeds = product()
    large = constant(net, 1024)
    y = net.add("Sub", net.add("AddV2", net.add("Cast", "x", DstT=HALF), large), large)
    fetched = net.load().run(feeds, [y, net.product])[y]
    np.testing.assert_array_equal(fetched, net.load(optimize=False).run(feeds, [y])[y])


def test_an_op_that_is_no_part_of_a_region_gets_rounded_values():
    net, feeds = product()
    y = net.add("Floor", net.add("AddV2", net.product, constant(net, 4096)))
    assert not (net.load().run(feeds, [y])[y] % 2).any()
