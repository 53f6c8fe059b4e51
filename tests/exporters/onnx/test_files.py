"""What the file says of itself, its opset, and where its weights go."""

import sys

import numpy as np
import onnx
import pytest
from onnx_files import assert_agrees, exported, normal, ops_in, run
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv.base.dtypes import FLOAT64, INT64, STRING
from pbconv.exporters.onnx import saving
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.table import Lowering
from pbconv.formats import onnx_library


def ends(path):
    graph = onnx.load(path).graph
    return {
        end.name: [dim.dim_param or dim.dim_value for dim in end.type.tensor_type.shape.dim]
        for end in (*graph.input, *graph.output)
    }


def dense():
    s = Sketch()
    product = s.add("MatMul", s.feed("x", FLOAT, (None, 30)), normal(30, 20), name="product")
    s.add("Tanh", s.add("BiasAdd", product, normal(20)), name="y")
    return s


def test_dynamic_dimensions_have_names(tmp_path):
    s = Sketch()
    s.feed("image", FLOAT, (None, None, None, 3))
    s.feed("unused", INT, (None, 2))
    s.add("Reshape", s.add("Sum", "image", [1, 2]), [-1, 3, 1], name="sums")
    s.add("ConcatV2", "image", "image", 1, N=2, name="tall")
    assert ends(exported(s, ["sums", "tall"], tmp_path)) == {
        "image": ["batch", "height", "width", 3],
        "unused": ["batch2", 2],
        "sums": ["batch", 3, 1],
        "tall": ["batch", "2 * height", "width", 3],
    }
    assert ends(exported(dense(), ["y"], tmp_path)) == {"x": ["batch", 30], "y": ["batch", 20]}


def test_inputs_share_a_name_only_where_their_sizes_must_be_equal(tmp_path):
    s = Sketch()
    x, y, z = (s.feed(name, FLOAT, (None, None)) for name in "xyz")
    s.add("ConcatV2", x, y, 1, N=2, name="joined")
    s.add("Where", s.add("Greater", x, z), name="larger")  # z may broadcast.
    found = ends(exported(s, ["joined", "larger"], tmp_path))
    assert found["x"][0] == found["y"][0] == found["joined"][0] == "batch"
    assert len({*found["x"], *found["y"], *found["z"]}) == 5
    assert found["larger"] == ["larger_size_0", 2]


def test_a_user_names_the_dimensions(tmp_path):
    s = Sketch()
    s.add("Neg", s.feed("x", FLOAT, (None, None, None, 3)), name="y")
    options = {"input_shapes": {"x": ("photos", "rows", "columns", 3)}, "channels_first": True}
    found = ends(exported(s, ["y"], tmp_path, **options))
    assert found["x"] == found["y"] == ["photos", 3, "rows", "columns"]


def test_an_input_or_a_constant_may_be_an_output(tmp_path):
    s = dense()
    assert_agrees(s, ["y", "x", s.const([1, 2]), s.add("Identity", "y")], tmp_path, [normal(2, 30)])


def test_an_input_of_unknown_rank_asks_for_its_shape(tmp_path):
    s = Sketch()
    s.add("Neg", s.feed("x", FLOAT, None), name="y")
    with pytest.raises(pbconv.UnsupportedError, match="--input-shape for x"):
        exported(s, ["y"], tmp_path)
    assert ends(exported(s, ["y"], tmp_path, input_shapes={"x": (None, 2)}))["y"] == ["batch", 2]


@pytest.mark.parametrize("opset", [None, 11, 17, 22])
def test_the_opset_is_the_one_asked_for(opset, tmp_path):
    path = exported(dense(), ["y"], tmp_path, opset=opset, verify=True)
    assert [(found.domain, found.version) for found in onnx.load(path).opset_import] == [
        ("", opset or 20)
    ]
    assert ops_in(path) == {"Gemm": 1, "Tanh": 1}


@pytest.mark.parametrize("opset", [10, 999])
def test_an_opset_out_of_range(opset, tmp_path):
    with pytest.raises(pbconv.PbconvError, match=rf"from 11 to \d+.* but is {opset}"):
        exported(dense(), ["y"], tmp_path, opset=opset)


def test_opset_11_clips_float64(tmp_path):
    s = Sketch()
    y = s.add("Relu6", s.feed("x", FLOAT64, (4,)))
    assert_agrees(s, [y], tmp_path, [[-1, 0.1, 7, np.nan]], opset=11)


def test_the_checker_works_where_onnx_is_not_imported(tmp_path, monkeypatch):
    model = onnx.load(exported(dense(), ["y"], tmp_path))
    good = model.SerializeToString()
    model.graph.node[0].op_type = "Nonsense"
    monkeypatch.delitem(sys.modules, "onnx")
    assert onnx_library.complaint(good) == ""
    assert "Nonsense" in onnx_library.complaint(model.SerializeToString())
    assert onnx.ModelProto.FromString(onnx_library.with_shapes(good)).graph.output
    usages = [("Gelu", ["tensor(float)"], []), ("If", [], ["seq(tensor(float))"])]
    assert [found[0] for found in onnx_library.opsets_with(usages)] == [20, 13]
    assert "onnx" not in sys.modules


def test_an_op_that_needs_a_later_opset_says_so(tmp_path):
    s = Sketch()
    s.add("BitwiseAnd", s.feed("x", INT, (2,)), 5, name="y")
    with pytest.raises(pbconv.UnsupportedError, match="from opset 18 on; raise --opset"):
        exported(s, ["y"], tmp_path, opset=17)
    assert not list(tmp_path.iterdir())


def test_large_weights_go_to_a_file_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MOST_BYTES", 1000)
    assert_agrees(dense(), ["y"], tmp_path, [normal(2, 30)], verify=True)
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert sizes.pop("model.onnx.data") == 30 * 20 * 4
    assert list(sizes) == ["model.onnx"] and sizes["model.onnx"] < 1000


@pytest.mark.parametrize(("change", "copies"), [(0, 1), (1e-3, 2)])
def test_tied_embeddings_are_stored_once(change, copies, tmp_path):
    s, table = Sketch(), normal(100, 30)
    other = table.T.copy()
    other[7, 13] += change
    y = s.add("MatMul", s.add("GatherV2", table, s.feed("x", INT, (None,)), 0), other)
    assert_agrees(s, [y], tmp_path, [[3, 13, 99]])
    assert (tmp_path / "model.onnx").stat().st_size // table.nbytes == copies


@pytest.mark.parametrize("ids", [[3, 13, 99], [[3, 13], [99, 0]]])
def test_tied_embeddings_are_stored_once_in_a_batched_product(ids, tmp_path):
    s, table = Sketch(), normal(100, 30)
    rows = s.add("GatherV2", table, s.feed("x", INT, (None,) * np.ndim(ids)), 0)
    assert_agrees(s, [s.add("BatchMatMulV2", rows, table[None], adj_y=True)], tmp_path, [ids])
    copies = (tmp_path / "model.onnx").stat().st_size // table.nbytes
    assert copies == 1 or np.ndim(ids) == 1  # There, the weight's rank makes the result's.


def test_an_output_with_an_inputs_name_is_reported_as_the_file_has_it(tmp_path):
    done = pbconv.export(dense().wire(), tmp_path / "model.onnx", inputs=["x"], outputs=["y", "x"])
    assert [*done.inputs, *done.outputs] == list(ends(tmp_path / "model.onnx")) == ["x", "y", "x_1"]


def test_a_wrong_lowering_is_found_and_nothing_is_written(tmp_path, monkeypatch):
    def wrong(out, x):
        return out.op("Sigmoid", [x])

    monkeypatch.setitem(ONNX.lowerings, "Tanh", [Lowering(wrong, None, None)])
    s = dense()
    s.add("Neg", "y", name="z")
    with pytest.raises(pbconv.PbconvError, match=r"first tensor that differs is y\b"):
        exported(s, ["z"], tmp_path, verify=True)
    assert not list(tmp_path.iterdir())


def with_table(keys, values, default):
    s, keys, values = Sketch(), np.array(keys), np.array(values)
    key_type, value_type = (STRING if x.dtype == object else INT64 for x in (keys, values))

    def typed(value, dtype):
        return s.const(value) if dtype is STRING else s.add("Cast", value, DstT=dtype)

    table = s.add("HashTableV2", key_dtype=key_type, value_dtype=value_type, shared_name="table")
    filled = s.add("InitializeTableV2", table, typed(keys, key_type), typed(values, value_type))
    x = s.feed("x", key_type, (None, None))
    s.add("LookupTableFindV2", table, x, typed(default, value_type), name="y", after=[filled])
    return s


WORDS = np.array([b"one", "zwölf".encode(), b""], object)


def test_tables(tmp_path):
    asked = np.array([[b"", b"two"], ["zwölf".encode(), b"one"]], object)
    path = exported(with_table(WORDS, [1, 12, 0], -1), ["y"], tmp_path)
    assert run(path, asked)[0].tolist() == [[0, -1], [12, 1]]
    path = exported(with_table([1, 12, 0], WORDS, np.array(b"?", object)), ["y"], tmp_path)
    assert run(path, np.array([[1, 2]], np.int64))[0].tolist() == [[b"one", b"?"]]


def test_strings_that_are_not_text_are_refused(tmp_path):
    with pytest.raises(pbconv.UnsupportedError, match="UTF-8"):
        exported(with_table(np.array([b"\xff"], object), [1], -1), ["y"], tmp_path)
