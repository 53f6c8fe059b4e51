"""What recorded results cannot show: partly known shapes, limits and memory use."""

import numpy as np
import pytest
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv.ops.array.sorting import top_k


def test_an_unknown_batch_size_erases_no_other_dimension():
    sketch = Sketch()
    x = sketch.feed("x", FLOAT, (None, 6, 4))
    add = sketch.add
    shape = add("Shape", x, T=FLOAT)
    batch = add("StridedSlice", shape, [0], [1], [1], T=INT, Index=INT, shrink_axis_mask=1)
    rest = add("Slice", shape, [1], [-1], T=INT, Index=INT)
    height = add("GatherV2", shape, 1, 0, Tparams=INT, Tindices=INT, Taxis=INT)
    packed = add("Pack", batch, height, 2, N=3, T=INT)
    joined = add("ConcatV2", packed, [2], 0, N=2, T=INT)
    expected = {
        add("Reshape", x, joined, T=FLOAT): (None, 6, 2, 2),
        add("Fill", rest, 0.0, T=FLOAT): (6, 4),
        add("Tile", x, packed, T=FLOAT): (None, 36, 8),
        add("BroadcastTo", 1.0, add("ReverseV2", shape, [0], T=INT), T=FLOAT): (4, 6, None),
        add("Slice", x, [0, 0, 1], packed, T=FLOAT, Index=INT): (None, 6, 2),
    }
    model = sketch.load()
    assert {name: model.spec(name).shape for name in expected} == expected
    results = model.run({x: np.zeros((3, 6, 4), np.float32)}, expected)
    assert [result.shape for result in results.values()] == [
        (3, 6, 2, 2),
        (6, 4),
        (9, 36, 8),
        (4, 6, 3),
        (3, 6, 2),
    ]


GROWING = {
    "Fill": (lambda add, n: add("Fill", n, 0.0, T=FLOAT), [2**30]),
    "Tile": (lambda add, n: add("Tile", [1.0], n, T=FLOAT), [2**30]),
    "BroadcastTo": (lambda add, n: add("BroadcastTo", 1.0, n, T=FLOAT), [2**30]),
    "Range": (lambda add, n: add("Range", 0, n, 1), 2**30),
    "OneHot": (lambda add, n: add("OneHot", [0], n, 1.0, 0.0, T=FLOAT, TI=INT), 2**30),
    "Pad": (lambda add, n: add("Pad", [1.0], n, T=FLOAT), [[0, 2**30]]),
    "ScatterNd": (lambda add, n: add("ScatterNd", [[0]], [1.0], n, T=FLOAT, Tindices=INT), [2**30]),
    "DynamicStitch": (lambda add, n: add("DynamicStitch", n, [1.0], N=1, T=FLOAT), [2**30]),
    "MatrixDiagV3": (lambda add, n: add("MatrixDiagV3", [1.0], n, -1, -1, 0.0, T=FLOAT), 2**20),
}


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize("op", GROWING)
def test_a_small_value_cannot_ask_for_a_huge_tensor(op, is_fed):
    build, size = GROWING[op]
    sketch = Sketch()
    source = sketch.feed("size", INT, None) if is_fed else sketch.const(size)
    result = build(sketch.add, source)
    model = sketch.load(limits=pbconv.Limits(tensor_bytes=2**20))
    with pytest.raises(pbconv.PbconvError, match="tensor_bytes"):
        model.run({source: np.array(size, np.int32)} if is_fed else {}, [result])


def test_a_bad_index_is_named_with_its_place():
    sketch = Sketch()
    result = sketch.add("Gather", [1.0, 2.0], [[0, 1], [-1, 0]], Tparams=FLOAT, Tindices=INT)
    with pytest.raises(pbconv.PbconvError, match=r"indices\[1, 0\] must be in \[0, 2\), but is -1"):
        sketch.load().run({}, [result])


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("k", [1, 7, 200])
def test_top_k_of_long_rows_prefers_the_earlier_of_equals(dtype, k):
    x = np.random.default_rng(k).integers(-128, 128, (3, 500)).astype(dtype)
    expected = np.argsort(-x.astype(float), kind="stable")[:, :k]
    np.testing.assert_array_equal(top_k(x, k)[1], expected)
