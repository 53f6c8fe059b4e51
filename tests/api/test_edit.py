import numpy as np
import pytest
from command_line import MODEL, as_json, invoke, refusal
from saved import SAVED, recorded
from sketches import FLOAT, INT, Sketch, float_function

import pbconv
from pbconv import PbconvError, UnsupportedError

RNG = np.random.default_rng(0)


def values(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def names(result):
    return {node.name for node in result.graph_def.node}


def scoped():
    g = Sketch()
    g.add("Neg", g.feed("x", FLOAT, (2, 3)), name="import/a")
    g.add("Unpack", g.add("Exp", "import/a", name="import/b"), num=2, name="pair")
    return g.wire()


@pytest.mark.parametrize(
    ("rename", "expected"),
    [
        ({"x:0": "image", "pair": "p"}, {"image", "import/a", "import/b", "p"}),
        ({"import": "net"}, {"x", "net/a", "net/b", "pair"}),
        ({"import/": ""}, {"x", "a", "b", "pair"}),
        ({"import/b": "out", "import": "net"}, {"x", "net/a", "out", "pair"}),
        ({"x": "pair", "pair": "x"}, {"x", "import/a", "import/b", "pair"}),
    ],
)
def test_renaming(rename, expected):
    result = pbconv.edit(scoped(), rename=rename)
    assert (names(result), result.unverified) == (expected, None)


def test_each_output_of_a_node_gets_a_name():
    rename = {"pair:0": "top", "pair:1": "bottom"}
    assert pbconv.edit(scoped(), outputs=list(rename), rename=rename).outputs == ["top", "bottom"]


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"x": "pair"}, "two nodes"),
        ({"x": "a b"}, "cannot name"),
        ({"z": "a"}, "no tensor"),
        ({"x": ""}, "cannot name"),
    ],
)
def test_a_bad_name_is_refused(rename, message):
    with pytest.raises(PbconvError, match=message):
        pbconv.edit(scoped(), rename=rename)


def flattened(g, x, batch):
    return g.add("MatMul", g.add("Reshape", x, [batch, -1]), values(48, 2))


def merged_with_rows(g, x, batch):
    rows = g.add("MatMul", g.add("Reshape", x, [batch * 16, 3]), values(3, 2))
    return g.add("Reshape", rows, [batch, 16, 2])


def time_major(g, x, batch):
    steps = g.add("Transpose", g.add("Reshape", x, [batch, 4, 12]), [1, 0, 2])
    rows = g.add("MatMul", g.add("Reshape", steps, [4 * batch, 12]), values(12, 5))
    return g.add("Reshape", rows, [4, batch, 5])


def packed_shape(g, x, batch):
    return g.add("Reshape", x, g.add("Pack", batch, g.add("GatherV2", g.add("Shape", x), 1, 0), 12))


def enlarged(g, x, batch):
    window = {"strides": (1, 2, 2, 1), "padding": "SAME"}
    return g.add("Conv2DBackpropInput", [batch, 8, 8, 2], values(3, 3, 2, 3), x, **window)


def cropped(g, x, batch):
    inner = g.add("Slice", x, [0, 1, 1, 0], [batch, 2, 2, 3])
    return g.add("StridedSlice", inner, [0, 0], [batch, 1], [1, 1])


def squeezed(g, x, batch):
    pooled = g.add("Squeeze", g.add("Mean", x, [1, 2], keep_dims=True))
    return g.add("Reshape", g.add("Softmax", pooled), [batch, 3])


def with_token(g, x, batch):
    return g.add("ConcatV2", np.tile(values(1, 1, 4, 3), (batch, 1, 1, 1)), x, 1)


def layer_norm(g, x, batch):
    rows = g.add("Reshape", x, [1, batch * 16, 3, 1])
    terms = np.ones(batch * 16), np.zeros(batch * 16), np.zeros(0), np.zeros(0)
    normal = g.add("FusedBatchNormV3", rows, *terms, data_format="NCHW")
    return g.add("Reshape", normal, [batch, 4, 4, 3])


def recurrent(g, x, batch):
    def step(i, state, rows, one, _limit):
        return g.add("AddV2", i, one), g.add("Tanh", g.add("ConcatV2", *halves(state, rows)))

    def halves(state, rows):
        left = g.add("Slice", state, g.const([0, 0], [state]), g.const([batch, 3], [state]))
        return rows, left, g.const(1, [state])

    fixed = [g.add("Mean", x, [1, 2]), g.const(1), g.const(3)]
    start = [0, np.zeros((batch, 6))]
    return g.tf1_loop("rnn", start, fixed, lambda i, *v: g.add("Less", i, v[-1]), step)[1]


BAKED = [
    flattened,
    merged_with_rows,
    time_major,
    packed_shape,
    enlarged,
    cropped,
    squeezed,
    layer_norm,
    with_token,
    recurrent,
]


@pytest.mark.parametrize(("old", "new"), [(1, "?"), (2, 3), (4, 1)])
@pytest.mark.parametrize("build", BAKED)
def test_a_baked_batch_size_is_changed(build, old, new):
    g = Sketch()
    g.add("Identity", build(g, g.feed("x", FLOAT, (old, 4, 4, 3)), old), name="y")
    result = pbconv.edit(g.wire(), outputs=["y"], batch=new)
    assert result.unverified is None and pbconv.check(result) == []
    x = values(5 if new == "?" else new, 4, 4, 3)
    axis = int(build is time_major)
    found = pbconv.load(result).run({"x": x}, ["y"])["y"]
    alone = g.load().run({"x": x[[-1] * old]}, ["y"])["y"]
    assert found.shape[axis] == len(x)
    np.testing.assert_allclose(found.take(-1, axis), alone.take(0, axis), atol=1e-5)


def test_a_recurrent_keras_model_goes_to_a_fixed_batch_and_back():
    fixed = pbconv.optimize(pbconv.edit(pbconv.freeze(SAVED / "keras_model"), batch=1))
    feeds = recorded("keras_model", "in")
    results = pbconv.load(pbconv.edit(fixed, batch="?")).run(feeds)
    np.testing.assert_allclose(
        results["output_0"], recorded("keras_model", "out")["output_0"], atol=1e-5
    )


def test_a_graph_that_mixes_its_items_keeps_its_batch():
    g = Sketch()
    x = g.feed("x", FLOAT, (2, 3))
    g.add("Sub", x, g.add("Mean", x, 0), name="centred")
    g.add("Unpack", x, num=2, name="unpacked")
    with pytest.raises(PbconvError, match="output centred differs"):
        pbconv.edit(g.wire(), outputs=["centred"], batch="?")
    with pytest.raises(UnsupportedError, match="node unpacked"):
        pbconv.edit(g.wire(), outputs=["unpacked"], batch=3)


def test_other_sizes_are_set_unless_a_constant_has_them():
    result = pbconv.edit(MODEL, input_shapes={"image": (1, None, 16, 1)}, outputs=["conv2/Relu"])
    assert pbconv.load(result).outputs[0].shape == (1, None, 8, 16)
    with pytest.raises(PbconvError, match="nothing is written"):
        pbconv.edit(MODEL, input_shapes={"image": (1, 10, 14, 1)})


@pytest.mark.parametrize(("kind", "share", "most"), [("float16", 0.52, 1e-3), ("int8", 0.28, 2e-2)])
def test_weights_shrink_and_the_error_is_reported(kind, share, most):
    g = Sketch()
    uneven = values(200, 100) * np.logspace(-3, 0, 100, dtype=np.float32)
    g.add("MatMul", g.feed("x", FLOAT, (None, 200)), uneven, name="y")
    result = pbconv.edit(g.wire(), weights=kind)
    assert result.graph_def.ByteSize() < share * len(g.wire()) and 0 < result.error < most
    found = pbconv.load(result).run({"x": np.eye(200)})["y"]
    assert (np.abs(found - uneven).max(0) < most * np.abs(uneven).max(0)).all()
    assert pbconv.check(result) == []


@pytest.mark.parametrize(
    "weights", [values(20, 20) * 1e6, values(20, 20) * 1e-9, np.full((20, 20), np.inf)]
)
def test_weights_that_halves_cannot_hold_stay(weights):
    g = Sketch()
    g.add("Mul", g.feed("x", FLOAT), weights)
    with pytest.raises(PbconvError, match="no float32 weights"):
        pbconv.edit(g.wire(), weights="float16")


def looping(op):
    """Two of these have nodes, a function and a loop of the same names."""
    g = Sketch()
    x = g.call("f", g.feed("x", FLOAT))
    fixed = [g.const(1), g.const(2), g.feed("shift", FLOAT)]

    def step(i, total, one, _limit, shift):
        return g.add("AddV2", i, one), g.add("AddV2", total, shift)

    _, y = g.tf1_loop("loop", [0, x], fixed, lambda i, _, __, n, ___: g.add("Less", i, n), step)
    g.add("Identity", y, name="y")
    return g.wire(float_function("f", lambda body, x: body.add(op, x)))


def test_chained_graphs_keep_their_own_functions_and_loops():
    with pytest.raises(PbconvError, match="--connect"):
        pbconv.edit(looping("Neg"), outputs=["y"], then=looping("Square"))
    result = pbconv.edit(looping("Neg"), outputs=["y"], then=looping("Square"), connect={"y": "x"})
    assert (result.inputs, result.unverified) == (["x", "shift", "shift_1"], None)
    assert pbconv.load(result).run({"x": 5, "shift": 1, "shift_1": 10}, ["y_1"])["y_1"] == 29


def test_a_connection_must_fit():
    g = Sketch()
    g.add("Neg", g.feed("count", INT))
    with pytest.raises(PbconvError, match=r"probabilities, which is float32\[\?,10\], to count"):
        pbconv.edit(MODEL, then=g.wire())


def test_the_command(tmp_path):
    out = tmp_path / "out.pb"
    assert as_json("edit", MODEL, out, "--batch", 2, "--rename", "image=x")["inputs"] == ["x"]
    three = str(np.ones((3, 8, 8, 1)).tolist())
    assert "Verified" in invoke("edit", out, out, "--batch", "?", "--feed", three).stdout
    assert "OLD=NEW" in refusal("edit", MODEL, out, "--rename", "image", code=2)
    assert "--then" in refusal("edit", MODEL, out, "--connect", "a=b")
    assert "freeze" in refusal("edit", SAVED / "keras_model", out, "--batch", 1)


def test_readable_constants_are_the_same_constants(tmp_path):
    g = Sketch()
    g.const([0.1, -0.0, np.inf, 3e38])
    g.const([np.nan, 1e-42])
    for dtype in ("int8", "uint64", "bool", "complex64", "float16"):
        tensor = pbconv.graph.Tensor(np.array([1, 0, 0], dtype))
        g.add("Const", value=tensor, dtype=tensor.dtype)
    source, text = g.write(tmp_path), tmp_path / "graph.pbtxt"
    invoke("convert", source, text, "--readable")
    assert "float_val: 0.1\n" in text.read_text() and text.read_text().count("tensor_content") == 2
    invoke("diff", source, text)
