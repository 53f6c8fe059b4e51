"""What a module is made of. `export` itself compares each with the original."""

import re
import subprocess
import sys

import numpy as np
import pytest
from command_line import MODEL
from exported import needs_runtime, run_file
from networks import Network
from sketches import FLOAT

import pbconv

needs_runtime("stablehlo")


def written(net, outputs, folder):
    path, sizes = folder / "model.mlir", {"x": net.shape}
    done = pbconv.export(net.wire(), path, inputs=["x"], outputs=outputs, input_shapes=sizes)
    return path.read_text(), done


def test_a_convolution_is_one_op(tmp_path):
    net = Network(0, (1, 9, 9, 4))
    attrs = {"strides": (1, 2, 1, 1), "dilations": (1, 1, 2, 1), "padding": "SAME"}
    text, _ = written(net, [net.add("Conv2D", "x", net.values(2, 3, 2, 6), **attrs)], tmp_path)
    assert re.findall(r'"stablehlo\.(\w+)"', text) == ["constant", "convolution"]
    for attr in (
        "#stablehlo.conv<[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>",
        "window_strides = array<i64: 2, 1>",
        "padding = dense<[[0, 1], [2, 2]]>",
        "rhs_dilation = array<i64: 1, 2>",
        "feature_group_count = 2",
    ):
        assert attr in text


def test_dynamic_dimensions_are_asked_for(tmp_path):
    with pytest.raises(pbconv.PbconvError, match=r"image has shape \[\?,8,8,1\].*--input-shape"):
        pbconv.export(MODEL, tmp_path / "model.mlir")


def test_a_shape_that_depends_on_values_is_refused_where_it_starts(tmp_path):
    net = Network(0)
    found = net.add("Where", net.add("Greater", "x", 0.0), name="found")
    with pytest.raises(pbconv.UnsupportedError, match=r"1 node:\n  found \(Where\)"):
        written(net, [net.add("Square", found)], tmp_path)


def test_writing_needs_no_jax(tmp_path):
    program = (
        "import sys, pbconv; sys.modules['jax'] = None;"
        "pbconv.export(*sys.argv[1:], input_shapes={'image': (1, 8, 8, 1)}, verify=False)"
    )
    subprocess.run([sys.executable, "-c", program, MODEL, tmp_path / "m.mlir"], check=True)
    assert "func.func @main" in (tmp_path / "m.mlir").read_text()


def test_a_name_stays_text(tmp_path):
    net = Network(0)
    text, done = written(net, [net.add("Tanh", "x", name='a")\n}é')], tmp_path)
    assert not done.unverified and r'"a\22)\0A}\C3\A9"' in text


def test_random_values(tmp_path):
    net = Network(0)
    outputs = [net.add(op, [9999], dtype=FLOAT) for op in ("RandomUniform", "RandomStandardNormal")]
    assert written(net, outputs, tmp_path)[1].unverified
    uniform, normal = run_file("stablehlo", tmp_path / "model.mlir", net.values(*net.shape))
    np.testing.assert_allclose(
        [uniform.mean(), normal.mean(), normal.std()], [0.5, 0, 1], atol=0.05
    )


@pytest.mark.parametrize("seed", range(3))
def test_random_networks(seed, tmp_path):
    net = Network(seed).grow(8)
    assert not written(net, net.tensors[-1:], tmp_path)[1].unverified


def test_arithmetic_is_left_to_xla_where_no_threshold_follows(tmp_path):
    net = Network(0, (2, 8))
    y = net.add("AddV2", net.add("Mul", net.add("RealDiv", "x", 41.0), "x"), 1.0)
    text, _ = written(net, [y], tmp_path)
    assert "optimization_barrier" not in text and "select" not in text


def test_more_bits_than_a_type_has_change_nothing(tmp_path):
    net = Network(0, (2, 8))
    y = net.add("XlaReducePrecision", "x", exponent_bits=2**40, mantissa_bits=2**31)
    assert not written(net, [y], tmp_path)[1].unverified
