"""What recorded results cannot show: partly known shapes, limits and memory use."""

import numpy as np
import pytest

import pbconv
from pbconv.base import dtypes
from pbconv.formats.graphdef import encode_graph
from pbconv.graph import Graph, Node, Ref, ShapeAttr, Tensor
from pbconv.ops.array.sorting import top_k

F32, I32 = dtypes.FLOAT32, dtypes.INT32


class Builder:
    def __init__(self):
        self.nodes = {}

    def __call__(self, op, *inputs, **attrs):
        """Add a node. An input is a tensor's name, or the value of a constant."""
        refs = tuple(Ref.parse(x if isinstance(x, str) else self.constant(x)) for x in inputs)
        name = f"n{len(self.nodes)}"
        self.nodes[name] = Node(name, op, refs, attrs)
        return name

    def constant(self, value):
        array = np.array(value)
        tensor = Tensor(array.astype(np.int32 if array.dtype.kind == "i" else np.float32))
        return self("Const", value=tensor, dtype=tensor.dtype)

    def placeholder(self, shape, dtype=F32):
        return self("Placeholder", dtype=dtype, shape=ShapeAttr(shape))

    def load(self, **options):
        graph = Graph(self.nodes, producer=2000)
        return pbconv.load(encode_graph(graph).SerializeToString(), **options)


def test_an_unknown_batch_size_erases_no_other_dimension():
    add = Builder()
    x = add.placeholder((None, 6, 4))
    shape = add("Shape", x, T=F32)
    batch = add("StridedSlice", shape, [0], [1], [1], T=I32, Index=I32, shrink_axis_mask=1)
    rest = add("Slice", shape, [1], [-1], T=I32, Index=I32)
    height = add("GatherV2", shape, 1, 0, Tparams=I32, Tindices=I32, Taxis=I32)
    packed = add("Pack", batch, height, 2, N=3, T=I32)
    joined = add("ConcatV2", packed, [2], 0, N=2, T=I32)
    expected = {
        add("Reshape", x, joined, T=F32): (None, 6, 2, 2),
        add("Fill", rest, 0.0, T=F32): (6, 4),
        add("Tile", x, packed, T=F32): (None, 36, 8),
        add("BroadcastTo", 1.0, add("ReverseV2", shape, [0], T=I32), T=F32): (4, 6, None),
        add("Slice", x, [0, 0, 1], packed, T=F32, Index=I32): (None, 6, 2),
    }
    model = add.load()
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
    "Fill": (lambda add, n: add("Fill", n, 0.0, T=F32), [2**30]),
    "Tile": (lambda add, n: add("Tile", [1.0], n, T=F32), [2**30]),
    "BroadcastTo": (lambda add, n: add("BroadcastTo", 1.0, n, T=F32), [2**30]),
    "Range": (lambda add, n: add("Range", 0, n, 1), 2**30),
    "OneHot": (lambda add, n: add("OneHot", [0], n, 1.0, 0.0, T=F32, TI=I32), 2**30),
    "Pad": (lambda add, n: add("Pad", [1.0], n, T=F32), [[0, 2**30]]),
    "ScatterNd": (lambda add, n: add("ScatterNd", [[0]], [1.0], n, T=F32, Tindices=I32), [2**30]),
    "DynamicStitch": (lambda add, n: add("DynamicStitch", n, [1.0], N=1, T=F32), [2**30]),
    "MatrixDiagV3": (lambda add, n: add("MatrixDiagV3", [1.0], n, -1, -1, 0.0, T=F32), 2**20),
}


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize("op", GROWING)
def test_a_small_value_cannot_ask_for_a_huge_tensor(op, is_fed):
    build, size = GROWING[op]
    add = Builder()
    source = add.placeholder(None, I32) if is_fed else add.constant(size)
    result = build(add, source)
    model = add.load(limits=pbconv.Limits(tensor_bytes=2**20))
    with pytest.raises(pbconv.PbconvError, match="tensor_bytes"):
        model.run({source: np.array(size, np.int32)} if is_fed else {}, [result])


def test_a_bad_index_is_named_with_its_place():
    add = Builder()
    result = add("Gather", [1.0, 2.0], [[0, 1], [-1, 0]], Tparams=F32, Tindices=I32)
    with pytest.raises(pbconv.PbconvError, match=r"indices\[1, 0\] must be in \[0, 2\), but is -1"):
        add.load().run({}, [result])


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("k", [1, 7, 200])
def test_top_k_of_long_rows_prefers_the_earlier_of_equals(dtype, k):
    x = np.random.default_rng(k).integers(-128, 128, (3, 500)).astype(dtype)
    expected = np.argsort(-x.astype(float), kind="stable")[:, :k]
    np.testing.assert_array_equal(top_k(x, k)[1], expected)
