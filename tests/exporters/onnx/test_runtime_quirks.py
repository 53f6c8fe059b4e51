"""Where ONNX Runtime's own op would give another answer than TensorFlow's."""

import numpy as np
import pytest
from onnx_files import assert_agrees, exported, normal, run
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def
from sketches import FLOAT, INT, Sketch

import pbconv
from pbconv.base.dtypes import FLOAT64, INT64, STRING
from pbconv.exporters.onnx.kernels import KERNEL_TYPES
from pbconv.exporters.onnx.opsets import DEFAULT_OPSET

LARGE = 2**60 + 3


def test_the_runtime_has_every_listed_kernel():
    has = set()
    for kernel in get_all_opkernel_def():
        first, last = kernel.version_range
        if not kernel.domain and first <= DEFAULT_OPSET <= last:
            types = [name for names in kernel.type_constraints.values() for name in names]
            has |= {(kernel.op_name, name) for name in types or ["tensor(float)"]}
    names = {"float32": "float", "float64": "double"}
    listed = {
        (op, f"tensor({names.get(dtype.name, dtype.name)})")
        for op, types in KERNEL_TYPES.items()
        for dtype in types
    }
    assert listed - has == set()


@pytest.mark.parametrize("op", ["Div", "FloorDiv", "FloorMod", "TruncateMod"])
@pytest.mark.parametrize("dtype", [INT, INT64])
def test_integer_division(op, dtype, tmp_path):
    s, span = Sketch(), np.iinfo(dtype.numpy)
    y = s.add(op, s.feed("x", dtype, (None, 1)), s.feed("d", dtype, (None,)))
    x = [[span.min], [span.min + 1], [-7], [0], [7], [span.max]]
    assert_agrees(s, [y], tmp_path, [x, [-7, -2, -1, 1, 2, 7, span.max]])


def test_large_integers_stay_exact(tmp_path):
    s = Sketch()
    x = s.feed("x", INT64, (None,))
    outputs = [s.add(op, x, 0) for op in ("Sum", "Prod", "Max", "ArgMax")]
    outputs.append(s.add("Pow", x, s.add("FloorMod", x, s.add("Cast", 5, DstT=INT64))))
    assert_agrees(s, outputs, tmp_path, [[LARGE, LARGE + 1, -5]])


def test_the_largest_is_nan_wherever_one_is(tmp_path):
    s = Sketch()
    outputs = [s.add(op, s.feed("x", FLOAT, (None, 3)), 1) for op in ("Max", "Min")]
    assert_agrees(s, outputs, tmp_path, [[[1, np.nan, 2], [1, 2, np.nan], [np.inf, -np.inf, 0]]])


def test_a_join_of_no_strings_is_the_empty_string(tmp_path):
    s = Sketch()
    y = s.add("Add", s.feed("x", STRING, (None,)), s.add("StringJoin", N=0, separator="-"))
    assert_agrees(s, [y], tmp_path, [[b"a", b""]])


@pytest.mark.parametrize(
    ("op", "by"), [("Mul", 1 + 2**-32), ("RealDiv", 1 - 2**-32), ("AddV2", 1e-60), ("Sub", 1e-60)]
)
def test_a_float64_constant_near_to_nothing_still_counts(op, by, tmp_path):
    s = Sketch()
    constant = s.stored("by", dtype=FLOAT64, double_val=[by])
    y = s.add("Abs", s.add(op, s.add("Abs", s.feed("x", FLOAT64, (2,))), constant))
    assert_agrees(s, [y], tmp_path, [[0, 3]], tolerance=0)


def test_rows_of_strings_are_gathered_whole(tmp_path):
    s = Sketch()
    y = s.add("GatherV2", s.feed("x", STRING, (None, 2)), [1, 0, 1], 0)
    assert_agrees(s, [y], tmp_path, [[[b"a", b"b"], [b"c", "é".encode()]]])


def test_dropout_that_keeps_everything(tmp_path):
    s = Sketch()
    x, keep = s.feed("x", FLOAT, (None, 50)), s.feed("keep", FLOAT)
    draws = [s.add("RandomUniform", s.add("Shape", x), dtype=FLOAT) for _ in range(2)]
    outputs = [s.add("Mul", x, s.add("Floor", s.add("AddV2", keep, draw))) for draw in draws]
    assert_agrees(s, outputs, tmp_path, [normal(4, 50), 1])
    first, second = run(tmp_path / "model.onnx", np.ones((40, 50), np.float32), np.float32(0.5))
    assert 0.4 < first.mean() < 0.6
    assert 0.4 < (first != second).mean() < 0.6


def test_a_type_that_nothing_holds_is_refused(tmp_path):
    s = Sketch()
    s.add("MatrixDeterminant", s.feed("x", FLOAT64, (2, 2)), name="y")
    with pytest.raises(pbconv.UnsupportedError, match=r"y \(MatrixDeterminant\).*float64"):
        exported(s, ["y"], tmp_path)


def test_the_truth_of_a_string_needs_a_later_opset(tmp_path):
    s = Sketch()
    y = s.add("ToBool", s.feed("x", STRING, ()))
    with pytest.raises(pbconv.UnsupportedError, match="Equal as it is from opset 19"):
        exported(s, [y], tmp_path, opset=17)
