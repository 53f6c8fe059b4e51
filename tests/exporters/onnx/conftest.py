"""ONNX Runtime 1.23, the last for Python 3.10, has the faults that docs/onnx.md lists."""

from importlib.metadata import version

import pytest

_OPS = "ArgMax ArgMin Asin Atan Cos Erf Min Reshape ReverseSequence SparseReshape SparseToDense Tan"
AT_FAULT = {
    *(f"test_gives_tensorflows_results[{op}]" for op in (*_OPS.split(), "gatherV3")),
    *("test_reductions[dtype1-Max]", "test_reductions[dtype1-Min]", "test_smooth_resizes"),
    "test_the_runtime_has_every_listed_kernel",
}


@pytest.fixture(autouse=True)
def _old_runtime(request):
    if request.node.name in AT_FAULT and version("onnxruntime").startswith("1.23."):
        request.applymarker(pytest.mark.xfail(reason="a fault of ONNX Runtime 1.23"))
