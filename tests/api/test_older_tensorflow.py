import numpy as np
import pytest
from command_line import invoke
from saved import SAVED, recorded
from sketches import FLOAT, STRING, Sketch

import pbconv
from pbconv import PbconvError, UnsupportedError
from pbconv.base.dtypes import BOOL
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
