"""The recorded cases of tools/cases/nn/tuned.py reach their fast paths."""

import pytest
import recordings
from networks import steps

import pbconv
from pbconv.tuned import depthwise, patches, planes, widening, winograd

CASES = {case.name.rpartition("-")[0]: case for case in recordings.load("nn/tuned")}
STRATEGIES = {"winograd": winograd, "winograd_rows": winograd, "widening": widening}
STRATEGIES |= {"patches": patches, "planes": planes, "depthwise": depthwise}
KERNELS = {
    "pointwise": "Conv2D",
    "grouped": "Conv2D",
    "elu": "Softplus",
    "transposed": "Conv2DBackpropInput",
    "transposed_with_gaps": "Conv2DBackpropInput",
    "mean": "Mean",
    "training_norm": "FusedBatchNormV3",
    "fake_quant": "FakeQuantWithMinMaxVars",
}
AROUND_SEQUENCES = "Transpose StridedSlice ExpandDims Identity TensorListFromTensor"
# How many tuned steps a layer is, and the plain ops that may stand beside them.
LAYERS = {
    **dict.fromkeys(("conv", "atrous", "dilated", "upsampling", "prelu"), (1, "")),
    **dict.fromkeys(("layer_norm", "small_epsilon"), (1, "")),
    "separable": (2, ""),
    "conv1d": (1, "ExpandDims"),
    "dense": (1, "Reshape"),
    "half": (1, "Cast"),
    "attention": (4, "Einsum Softmax Mul Reshape"),
    **dict.fromkeys(("lstm", "gru", "dynamic_rnn"), (1, AROUND_SEQUENCES)),
}


def plan_of(name):
    """The labels of the tuned steps, and the ops of the others."""
    case = CASES[name]
    nodes = dict.fromkeys(steps(pbconv.load(case.graph), case.feeds, case.fetches))
    tuned = [node.attrs["kernel"].label for node in nodes if "kernel" in node.attrs]
    return tuned, {node.op for node in nodes if "kernel" not in node.attrs}


@pytest.mark.parametrize("name", STRATEGIES)
def test_each_way_to_convolve_is_reached(name, monkeypatch):
    calls, prepare = [], STRATEGIES[name].prepare
    monkeypatch.setattr(STRATEGIES[name], "prepare", lambda *a: calls.append(a) or prepare(*a))
    if name != "patches" and name != "widening":
        monkeypatch.delattr(patches, "on_canvas")  # Which is what the others fall back on.
    plan_of(name)
    assert calls


@pytest.mark.parametrize("name", KERNELS)
def test_each_other_kernel_is_reached(name):
    assert KERNELS[name] in "+".join(plan_of(name)[0]).split("+")


@pytest.mark.parametrize("name", [name for name in CASES if "/" in name])
def test_each_spelling_of_a_layer_takes_its_fast_path(name):
    count, beside = LAYERS[name.partition("/")[2]]
    tuned, plain = plan_of(name)
    assert len(tuned) == count
    assert plain <= {"EnsureShape", *beside.split()}
