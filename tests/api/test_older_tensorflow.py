from dataclasses import replace

import numpy as np
import pytest
from command_line import invoke
from saved import SAVED, recorded
from sketches import FLOAT, STRING, Sketch

import pbconv
from pbconv import PbconvError, UnsupportedError
from pbconv.base.dtypes import BOOL, INT64, UINT8
from pbconv.graph import ShapeAttr
from pbconv.proto.saved_model_pb2 import SavedModel
from pbconv.schema.releases import Release

RNG = np.random.default_rng(0)
ONES = (1, 1, 1, 1)


def values(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def lowered(sketch, version="1.13", **feeds):
    """The nodes, which give the original's results for `feeds`."""
    graph = pbconv.optimize(sketch.proto(), outputs=["y"], for_tensorflow=version).graph_def
    found, expected = (pbconv.load(g).run(feeds, ["y"])["y"] for g in (graph, sketch.proto()))
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5, strict=True)
    return graph.node


def ops(nodes):
    return {node.op for node in nodes} - {"Const", "Placeholder", "Identity"}


@pytest.mark.parametrize(
    ("name", "taken"),
    [("1.13", (1, 13)), ("1.14.0", (1, 13)), ("v2.0", (1, 15)), ("2.9", (2, 3)), ("2.20", (2, 15))],
)
def test_a_version_between_takes_the_older_one(name, taken):
    assert Release.named(name).recorded == taken


@pytest.mark.parametrize("name", ["1.12", "2", "latest", 2.10])
def test_other_versions_are_refused(name):
    with pytest.raises(PbconvError, match=r"1\.1[35]"):
        Release.named(name)


def test_the_current_version_lacks_nothing():
    assert Release.named("2.21.0") is None


@pytest.mark.parametrize("sizes", [(1, 4), (4, 1), (0, 1), (3, 3)])
def test_select_and_product_still_broadcast(sizes):
    sketch = Sketch()
    x, z = (sketch.feed(name, FLOAT, (None, 2, 2)) for name in "xz")
    product = sketch.add("BatchMatMulV2", x, z, T=FLOAT, adj_y=True)
    sketch.add("SelectV2", sketch.feed("c", BOOL, (2,)), product, x, name="y", T=FLOAT)
    feeds = {"x": values(sizes[0], 2, 2), "z": values(sizes[1], 2, 2), "c": [True, False]}
    found = ops(lowered(sketch, **feeds))
    assert {"Select", "BatchMatMul"} <= found and not {"SelectV2", "BatchMatMulV2"} & found
    assert ops(lowered(sketch, "1.15", **feeds)) == {"SelectV2", "BatchMatMulV2"}


def test_sizes_that_are_provably_equal_need_no_broadcast():
    sketch = Sketch()
    x = sketch.feed("x", FLOAT, (None, None, 2))
    product = sketch.add("BatchMatMulV2", x, x, T=FLOAT, adj_y=True)
    chosen = sketch.add("Greater", product, 0.0), product, sketch.add("Neg", product)
    sketch.add("SelectV2", *chosen, name="y", T=FLOAT)
    assert ops(lowered(sketch, x=values(3, 4, 2))) == {"BatchMatMul", "Greater", "Neg", "Select"}


def test_explicit_padding_and_a_new_batch_norm():
    sketch, pads = Sketch(), (0, 0, 1, 2, 0, 1, 0, 0)
    x, norm = sketch.feed("x", FLOAT, (None, 5, 5, 2)), [np.abs(values(2)) for _ in range(4)]
    x = sketch.add("FusedBatchNormV3", x, *norm, T=FLOAT, U=FLOAT, is_training=False)
    window = {"strides": ONES, "padding": "EXPLICIT", "explicit_paddings": pads}
    x = sketch.add("Conv2D", x, values(3, 3, 2, 2), T=FLOAT, **window)
    sketch.add("AddV2", x, x, name="y", T=FLOAT)
    nodes = lowered(sketch, x=values(2, 5, 5, 2))
    assert ops(nodes) == {"FusedBatchNorm", "Pad", "Conv2D", "Add"}
    assert not any({"explicit_paddings", "exponential_avg_factor"} & {*n.attr} for n in nodes)


@pytest.mark.parametrize(
    ("op", "filters", "dilations"),
    [("Conv2D", (2, 2, 1, 4), ONES), ("DepthwiseConv2dNative", (2, 2, 2, 1), (1, 2, 2, 1))],
)
def test_what_old_kernels_lack_is_decomposed(op, filters, dilations):
    sketch, window = Sketch(), {"strides": ONES, "padding": "SAME", "dilations": dilations}
    x = sketch.feed("x", FLOAT, (1, 5, 5, 2))
    sketch.add(op, x, values(*filters), name="y", T=FLOAT, **window)
    assert ops(lowered(sketch, x=values(1, 5, 5, 2))) != {op}


@pytest.mark.parametrize("version", ["1.15", "2.15"])
@pytest.mark.parametrize(
    ("op", "image", "filters"),
    [
        ("Conv2D", (1, 3, 3, 4), (2, 2, 2, 4)),
        ("Conv2D", (1, 3, 3, 80), (2, 2, 1, 160)),
        ("Conv3D", (1, 3, 3, 3, 4), (2, 2, 2, 2, 4)),
        ("Conv2DBackpropInput", (1, 3, 3, 4), (2, 2, 2, 2)),
    ],
)
def test_no_grouped_convolution_is_written(version, op, image, filters):
    """TensorFlow 1.15 ignores the groups of the last two, and 2.15 fails on those of the first."""
    sketch, window = Sketch(), {"strides": (1,) * len(image), "padding": "SAME"}
    shape = (*image[:-1], filters[-1]) if op == "Conv2DBackpropInput" else image
    inputs = [sketch.feed("x", FLOAT, shape), values(*filters)]
    if op == "Conv2DBackpropInput":
        inputs = [np.int32(image), *inputs[::-1]]
    sketch.add(op, *inputs, name="y", T=FLOAT, **window)
    assert [p.code for p in pbconv.check(sketch.proto(), for_tensorflow=version)] == [
        "no-cpu-kernel"
    ]
    assert ops(lowered(sketch, version, x=values(*shape))) & {"ConcatV2", "DepthwiseConv2dNative"}


def test_int64_paddings_which_crash_old_releases_become_int32():
    sketch = Sketch()
    x, paddings = sketch.feed("x", FLOAT, (2,)), sketch.add("Cast", [[1, 2]], DstT=INT64)
    sketch.add("PadV2", x, paddings, 0.5, name="y", T=FLOAT, Tpaddings=INT64)
    assert INT64.enum not in {n.attr["Tpaddings"].type for n in lowered(sketch, "2.3", x=values(2))}


@pytest.mark.parametrize(("version", "is_lacking"), [("2.3", True), ("2.10", False)])
def test_a_table_of_vectors_needs_a_newer_release(version, is_lacking):
    sketch, types = Sketch(), {"key_dtype": INT64, "value_dtype": FLOAT}
    table = sketch.add("MutableHashTableOfTensorsV2", value_shape=ShapeAttr((2,)), **types)
    sketch.add("LookupTableImportV2", table, sketch.feed("keys", INT64, (3,)), values(3, 2))
    codes = [problem.code for problem in pbconv.check(sketch.proto(), for_tensorflow=version)]
    assert ("no-cpu-kernel" in codes) == is_lacking


def test_a_mean_of_bytes_is_summed_in_a_wider_type():
    sketch = Sketch()
    sketch.add("Mean", sketch.feed("x", UINT8, (3,)), 0, name="y", T=UINT8)
    nodes = lowered(sketch, "1.15", x=np.uint8([200, 100, 90]))
    assert not [n for n in nodes if n.op in ("Mean", "Sum") and n.attr["T"].type == UINT8.enum]


def test_one_index_for_each_item_is_gathered_without_batch_dims():
    sketch = Sketch()
    sketch.add("GatherV2", sketch.feed("x", FLOAT, (2, 3)), [1, 2], 1, name="y", batch_dims=1)
    assert not any(n.attr["batch_dims"].i for n in lowered(sketch, "1.15", x=values(2, 3)))


def test_functions_lose_newer_fields_and_keep_their_assertions():
    branch = Sketch()
    x = branch.arg(FLOAT)
    branch.add("Assert", branch.add("Greater", x, 0.0), x, name="check")
    function = replace(branch.function("f", [x], [FLOAT]), control_results=("check",))
    sketch = Sketch()
    sketch.choose(sketch.feed("c", BOOL), sketch.feed("x", FLOAT), "f", "f", name="y")
    proto = sketch.proto(function)
    proto.library.function[0].signature.input_arg[0].handle_data.add(dtype=FLOAT.enum)
    feeds = {"c": True, "x": 1.0}
    old = pbconv.optimize(proto, feeds=feeds, for_tensorflow="1.13").graph_def
    assert not any(field in str(old) for field in ("control_ret", "control_output", "handle_data"))
    with pytest.raises(PbconvError, match="assertion failed"):
        pbconv.load(old).run({"c": True, "x": -1.0})
    assert "control_ret" in str(
        pbconv.optimize(proto, feeds=feeds, for_tensorflow="1.15").graph_def
    )


def test_an_attr_that_matters_is_not_just_dropped():
    sketch = Sketch()
    x = sketch.feed("x", FLOAT, (1, 3, 3, 1))
    sketch.add("ResizeBilinear", x, np.int32([5, 7]), name="y", T=FLOAT, half_pixel_centers=True)
    assert not any("half_pixel_centers" in n.attr for n in lowered(sketch, x=values(1, 3, 3, 1)))


def test_what_has_no_older_form_is_refused_by_name(tmp_path):
    sketch = Sketch()
    sketch.add("StringLower", sketch.feed("x", STRING, (None,)), name="y")
    with pytest.raises(UnsupportedError, match=r"y \(StringLower\): TensorFlow 1.13 has no such"):
        pbconv.optimize(sketch.proto(), for_tensorflow="1.14")
    assert ops(pbconv.optimize(sketch.proto(), for_tensorflow="1.15").graph_def.node)


def test_a_saved_model_with_a_loop(tmp_path):
    source, flags = SAVED / "keras_model", ("--to", "saved-model", "--for-tensorflow", "1.13")
    assert "Verified" in invoke("export", source, tmp_path, *flags).output
    graph = (
        SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    )
    found = ops([*graph.node, *(node for f in graph.library.function for node in f.node_def)])
    assert "While" in found
    assert not [op for op in found if op.startswith(("TensorList", "TensorScatter", "Stateless"))]
    results = pbconv.load(tmp_path).run(recorded("keras_model", "in"))
    for name, expected in recorded("keras_model", "out").items():
        np.testing.assert_allclose(results[name], expected, 1e-4, 1e-5)


def test_other_targets_take_no_version(tmp_path):
    with pytest.raises(PbconvError, match="is for --to saved-model"):
        pbconv.export(SAVED / "keras_model", tmp_path / "m.onnx", for_tensorflow="1.15")


def test_check_lists_what_a_release_lacks():
    sketch = Sketch()
    x = sketch.feed("x", FLOAT, (1, 1, 4, 4))
    sketch.add("SelectV2", True, x, x, name="op", T=FLOAT)
    sketch.add("Equal", x, x, name="default", T=FLOAT, incompatible_shape_error=True)
    sketch.add("Equal", x, x, name="fine", T=FLOAT)
    window = {"strides": ONES, "padding": "SAME", "data_format": "NCHW"}
    sketch.add("Conv2D", x, values(1, 1, 1, 1), name="layout", T=FLOAT, **window)

    def found(version):
        return {p.node: p.code for p in pbconv.check(sketch.proto(), for_tensorflow=version)}

    assert found("1.13") == {"op": "too-new", "default": "too-new", "layout": "no-cpu-kernel"}
    assert found("1.15") == {"layout": "no-cpu-kernel"}
    assert found(None) == {}
