from collections import Counter

import numpy as np
import pytest
from command_line import DIGITS, MODEL, as_json, invoke, refusal
from networks import Network, assert_near, labels
from sketches import BOOL, FLOAT, INT, Sketch

import pbconv
from pbconv.api.optimize import PASSES
from pbconv.graph import FuncRef, ShapeAttr
from pbconv.passes.simplify import affine


def ops(result):
    return Counter(node.op for node in result.graph_def.node)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_keep_their_names_and_results(seed):
    net = Network(seed).grow(8)
    y, x = net.tensors[-1], net.values(*net.shape)
    result = pbconv.optimize(net.wire(), outputs=[y], feeds={"x": x})
    assert (result.inputs, result.outputs, result.unverified) == (["x"], [y], None)
    assert pbconv.check(result.graph_def) == []
    expected = net.load(optimize=False).run({"x": x}, [y])[y]
    assert_near(pbconv.load(result.graph_def).run({"x": x}, [y])[y], expected, 1e-4)


def trainable():
    """A convolution, a batch norm that TF1's cond chooses, and dropout."""
    net = Network(0, (2, 6, 6, 3))
    training = net.feed("is_training", BOOL)
    product = net.add("Identity", net.conv("x", (3, 3), 4), name="product")
    branch = net.add("Switch", product, training)
    terms = [net.add("Switch", net.positive(4), training) for _ in range(4)]
    fixed = net.add("FusedBatchNorm", branch, *terms, is_training=False)
    learning = net.add("FusedBatchNorm", *(f"{name}:1" for name in (branch, *terms)))
    normal = net.add("CheckNumerics", net.add("Merge", fixed, learning), message="")
    keep = net.feed("keep", FLOAT)
    noise = net.add("RandomUniform", net.add("Shape", normal), dtype=FLOAT)
    mask = net.add("Floor", net.add("Add", keep, noise))
    net.add("Relu", net.add("Mul", net.add("RealDiv", normal, keep), mask), name="y")
    net.nodes["y"].device = "/device:GPU:0"
    return net


def test_binding_drops_what_only_training_needs():
    result = pbconv.optimize(trainable().wire(), bind={"is_training": False, "keep": 1})
    assert ops(result) == {"Placeholder": 1, "Const": 2, "Conv2D": 1, "BiasAdd": 1, "Relu": 1}
    assert (result.inputs, result.outputs, result.unverified) == (["x"], ["y"], None)
    assert not any(node.device for node in result.graph_def.node)
    assert result.graph_def.versions.producer == 2000


def test_a_random_output_is_said_to_be_unverified():
    result = pbconv.optimize(trainable().wire(), bind={"is_training": True, "keep": 0.5})
    assert "random" in result.unverified
    assert not {"Switch", "Merge"} & set(ops(result))


def test_cutting_makes_placeholders_of_the_inferred_type():
    net = trainable()
    result = pbconv.optimize(net.wire(), inputs=["product"], bind={"keep": 1})
    assert result.inputs == ["product", "is_training"]
    assert pbconv.load(result.graph_def).spec("product").shape == (None, 6, 6, 4)
    assert "Conv2D" not in ops(result)


def test_a_constant_condition_inlines_its_branch():
    branches = []
    for op in ("Neg", "Exp"):
        body = Sketch()
        branches.append(body.function(op.lower(), [body.add(op, body.arg(FLOAT))], [FLOAT]))
    g = Sketch()
    attrs = {"then_branch": FuncRef("neg"), "else_branch": FuncRef("exp"), "Tout": (FLOAT,)}
    g.add("StatelessIf", g.feed("flag", BOOL), g.feed("x", FLOAT), name="y", **attrs)
    result = pbconv.optimize(g.wire(*branches), bind={"flag": True})
    assert ops(result) == {"Placeholder": 1, "Neg": 1, "Identity": 1}
    assert not result.graph_def.library.function
    assert len(pbconv.optimize(g.wire(*branches)).graph_def.library.function) == 2


def test_a_dead_branch_inside_a_tf1_loop_goes():
    g = Sketch()

    def body(i, total, flag, one, _limit):
        choice = g.add("Switch", total, flag)
        chosen = g.add("Merge", g.add("Square", choice), g.add("Neg", f"{choice}:1"))
        return g.add("AddV2", i, one), chosen

    fixed = [g.feed("flag", BOOL), g.const(1), g.const(3)]
    _, y = g.tf1_loop(
        "loop", [0, g.feed("x", FLOAT)], fixed, lambda i, *v: g.add("Less", i, v[-1]), body
    )
    result = pbconv.optimize(g.wire(), outputs=[y], bind={"flag": False})
    assert "Neg" not in ops(result)
    assert pbconv.load(result.graph_def).run({"x": 2}, [y])[y] == 256


def channels_first():
    net = Network(0, (1, 3, 8, 8))
    first = {"data_format": "NCHW"}
    pads = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 0, 0, 1, 1, 0, 2)}
    left = net.add("Relu", net.batch_norm(net.conv("x", (3, 3), 4, **first, **pads), 4, **first))
    right = net.add("BiasAdd", net.conv("x", (1, 1), 4, **first), net.values(4), **first)
    scaled = net.add("Mul", net.add("AddV2", left, right), net.values(4, 1, 1))
    joined = net.add("Pad", net.add("ConcatV2", scaled, left, 1), [[0, 0], [0, 0], [1, 0], [0, 3]])
    halving = {"strides": (1, 1, 2, 2), "padding": "SAME", **first}
    pooled = net.add("MaxPool", joined, ksize=(1, 1, 2, 3), **halving)
    net.add(
        "Conv2DBackpropInput", [1, 2, 10, 12], net.values(2, 2, 2, 8), pooled, name="y", **halving
    )
    return net


def test_layout_leaves_one_transpose_at_each_end():
    net = channels_first()
    result = pbconv.optimize(net.wire(), layout="NHWC")
    assert result.unverified is None
    assert ops(result)["Transpose"] == 2
    assert b"NCHW" not in result.graph_def.SerializeToString()
    assert pbconv.load(result.graph_def).outputs[0].shape[1:] == (2, 10, 12)


def test_layout_follows_an_unknown_op():
    text = b"""
    node { name: "x" op: "Unheard" }
    node { name: "y" op: "SpaceToDepth" input: "x" attr { key: "block_size" value { i: 2 } }
           attr { key: "T" value { type: DT_FLOAT } }
           attr { key: "data_format" value { s: "NCHW" } } }
    """
    assert ops(pbconv.optimize(text, layout="NHWC"))["Transpose"] == 2


def test_layout_reaches_into_loops():
    cond, body, g = Sketch(), Sketch(), Sketch()
    test = cond.function("cond", [cond.add("Less", cond.arg(INT), 2)], [BOOL])
    cond.arg(FLOAT)
    test.args = tuple(cond.args)
    window = {"ksize": (1, 1, 2, 2), "strides": (1,) * 4, "padding": "SAME", "data_format": "NCHW"}
    results = [body.add("AddV2", body.arg(INT), 1), body.add("AvgPool", body.arg(FLOAT), **window)]
    step = body.function("body", results, [INT, FLOAT])
    x = g.feed("x", FLOAT, (1, 2, 4, 5))
    g.add("While", 0, x, name="loop", cond=FuncRef("cond"), body=FuncRef("body"))
    result = pbconv.optimize(g.wire(test, step), outputs=["loop:1"], layout="NHWC")
    assert result.unverified is None
    assert b"NCHW" not in result.graph_def.SerializeToString()


def test_duplicates_merge_but_random_ops_do_not():
    g = Sketch()
    x = g.feed("x", FLOAT, (3,))
    twins = [g.add("Mul", x, [1.0, 2.0, 3.0]) for _ in range(2)]
    noises = [g.add("RandomUniform", [3], dtype=FLOAT) for _ in range(2)]
    g.add("AddN", *twins, g.add("Mul", x, [1.0, 2.0, 4.0]), *noises, name="y")
    found = ops(pbconv.optimize(g.wire()))
    assert (found["Mul"], found["RandomUniform"]) == (2, 2)
    assert ops(pbconv.optimize(g.wire(), skip=["merge_duplicates"]))["Mul"] == 3
    assert ops(pbconv.optimize(g.wire(), skip="merge_duplicates"))["Mul"] == 3


def test_folding_keeps_within_its_budget():
    g = Sketch()
    g.add("AddV2", g.feed("x", FLOAT), g.add("Fill", [1000, 1000], 1.0), name="y")
    assert ops(pbconv.optimize(g.wire()))["Fill"] == 1


def test_an_optional_input_stays_one():
    g = Sketch()
    rate = g.add("PlaceholderWithDefault", 2.0, name="rate", shape=ShapeAttr(()))
    g.add("Mul", g.feed("x", FLOAT), rate, name="y")
    model = pbconv.load(pbconv.optimize(g.wire()).graph_def)
    assert [model.run({"x": 3, **more})["y"] for more in ({}, {"rate": 5})] == [6, 15]


def test_an_unknown_op_is_kept_and_the_result_is_unverified():
    g = Sketch()
    g.add("Mystery", g.add("Identity", g.feed("x", FLOAT)), name="y", level=3)
    result = pbconv.optimize(g.wire(), outputs=["y"])
    assert "Mystery" in result.unverified
    assert (list(result.graph_def.node[1].input), result.graph_def.node[1].attr["level"].i) == (
        ["x"],
        3,
    )


def test_a_wrong_rewrite_is_refused_and_nothing_is_written(monkeypatch, tmp_path):
    monkeypatch.setattr(affine, "batch_norm_terms", lambda *_: (np.ones(4, "f"), np.ones(4, "f")))
    (source := tmp_path / "in.pb").write_bytes(channels_first().wire())
    assert "refused: output y differs" in refusal("optimize", source, tmp_path / "out.pb")
    assert not (tmp_path / "out.pb").exists()


def test_the_command_says_what_changed(tmp_path):
    target = tmp_path / "small.pbtxt"
    assert "Verified" in invoke("optimize", MODEL, target).stdout
    report = as_json("optimize", MODEL, target, "--feed", DIGITS / "digit.npy")
    assert report["nodes_after"] == len(pbconv.read_graph(target).node) < report["nodes_before"]
    assert set(report["changes"]) <= set(PASSES)
    assert invoke("optimize", "--list-passes").stdout.count("\n") == len(PASSES)
    assert "no tensor 'nothing'" in refusal("optimize", MODEL, target, "-o", "nothing")


def test_a_first_output_keeps_its_name_as_an_input_unless_its_node_is_still_needed():
    sketch = Sketch()
    sketch.add("Unpack", sketch.feed("x", FLOAT, (2, 3)), name="pair", num=2)
    sketch.add("Neg", "pair", name="first")
    sketch.add("Sub", "pair", "pair:1", name="both")

    def inputs(cuts, output):
        return pbconv.optimize(sketch.wire(), inputs=cuts, outputs=[output]).inputs

    assert inputs(["pair"], "first") == ["pair"]
    assert inputs(["pair", "pair:1"], "both") == ["pair", "pair_1"]
    assert inputs(["pair"], "both") == ["pair_0", "x"]


def test_compact_weights_stay_so_in_a_file_but_not_in_a_run():
    net = Network(0, (1, 200))
    stored = net.rng.integers(0, 255, (200, 200), np.uint8)
    net.add("MatMul", "x", net.add("Cast", stored, DstT=FLOAT), name="y")
    assert ops(pbconv.optimize(net.wire()))["Cast"] == 1
    assert labels(net.load(), {"x": net.values(1, 200)}, ["y"]) == ["MatMul"]
