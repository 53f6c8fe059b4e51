"""The traits on `@op` are true of the kernels, and the passes that read them agree."""

import numpy as np
import pytest
from sketches import FLOAT, INT, Sketch

from pbconv.analysis.costs import flops
from pbconv.graph import Node
from pbconv.kernel import registry
from pbconv.kernel.rules import same
from pbconv.schema import opdefs

OPS = {name: op for name, op in registry.all_ops().items() if op.module.startswith("pbconv.")}
ACTIVATIONS = [
    name for name, op in OPS.items() if op.module.endswith(".activations") and op.rule is same
]
X = np.random.default_rng(0).normal(size=(4, 3, 2)).astype(np.float32)


def result(name, x, *settings, **attrs):
    sketch = Sketch()
    made = sketch.add(name, sketch.feed("x", FLOAT, None), *settings, **attrs)
    return sketch.load().run({"x": x}, [made])[made]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_is_elementwise_and_has_a_cost(name):
    assert OPS[name].elementwise
    assert flops(Node("y", name, attrs={"T": FLOAT}), [X.shape], [X.shape]) == X.size
    np.testing.assert_allclose(result(name, X.T), result(name, X).T, rtol=1e-6)


@pytest.mark.parametrize("name", sorted({n for n in OPS if OPS[n].over_axes} - {"All", "Any"}))
def test_an_op_over_axes_leaves_the_others_apart(name):
    def along_last(x):
        settings = {"ConcatV2": ["x", 2], "SplitV": [[2], 2], "ReverseV2": [[2]]}.get(name, [2])
        return result(
            name, x, *settings, **({"num_split": 1, "Tlen": INT} if name == "SplitV" else {})
        )

    np.testing.assert_allclose(along_last(X[1:3]), along_last(X)[1:3], rtol=1e-6)


def test_an_op_has_one_way_with_axes():
    for name, op in OPS.items():
        ways = [op.elementwise, op.over_axes, op.pads, op.reshapes]
        assert len([way for way in ways if way]) <= 1, name


def test_positions_name_different_inputs():
    for name, op in OPS.items():
        positions = [*op.images, *op.per_axis]
        assert len(set(positions)) == len(positions), name
        assert all(position < len(opdefs.get(name).inputs) for position in positions), name
