import numpy as np
import pytest
from rewrites import assert_same_values, assert_valid, function_of, ops_of, random_feeds
from sketches import FLOAT, Sketch

from pbconv.base.dtypes import COMPLEX64
from pbconv.passes.canonical.real_pairs import to_real_pairs
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.functions import Functions

CHAINS = {
    "spectrum": lambda add, x, z: add("RFFT", x, [6]),
    "odd spectrum": lambda add, x, z: add("RFFT2D", x, [3, 7]),
    "round trip": lambda add, x, z: add("Complex", add("IRFFT2D", z, [4, 9]), 1.0),
    "even signal": lambda add, x, z: add("Complex", add("IRFFT", z, [14]), 0.0),
    "both ways": lambda add, x, z: add("IFFT", add("FFT2D", z)),
    "arithmetic": lambda add, x, z: add("RealDiv", add("Square", z), add("Conj", add("Exp", z))),
    "constant": lambda add, x, z: add("Mul", z, np.complex64(2 - 3j)),
    "moved": lambda add, x, z: add("Sum", add("ConcatV2", z, add("Neg", z), 2), [1]),
    "cast": lambda add, x, z: add("Sub", z, add("Cast", x, DstT=COMPLEX64)),
}


def paired(build, end):
    sketch = Sketch()
    x = sketch.feed("x", FLOAT, (None, 4, 8))
    z = sketch.add("Complex", sketch.add("Tanh", x), sketch.add("Cos", x))
    sketch.add(end, build(sketch.add, x, z), name="y")
    before = function_of(sketch, ["y"])
    rewriter = Rewriter(before, Functions({}))
    rewriter.run(to_real_pairs)
    assert_valid(rewriter.function)
    assert_same_values(before, rewriter.function, random_feeds(before))
    rewriter.sweep([])
    return rewriter.function


@pytest.mark.parametrize("end", ["Real", "Imag", "ComplexAbs"])
@pytest.mark.parametrize("chain", CHAINS)
def test_no_complex_tensor_is_left(chain, end):
    nodes = paired(CHAINS[chain], end).body.nodes.values()
    assert COMPLEX64 not in {dtype for node in nodes for dtype in node.dtypes}


def test_an_op_without_a_real_form_stays():
    assert {"Complex", "Log", "Angle"} <= ops_of(
        paired(lambda add, x, z: add("Log", z), "Angle")
    ).keys()
