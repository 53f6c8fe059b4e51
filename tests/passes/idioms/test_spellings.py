"""Layers as TensorFlow really writes them, recorded by tools/record_spellings.py."""

from pathlib import Path

import numpy as np
import pytest
from recordings import assert_close
from rewrites import assert_valid, function_of, ops_of, run

import pbconv
from pbconv.formats.graphdef import decode_graph
from pbconv.passes.canonical.twins import rename_twins
from pbconv.passes.control_flow.functional import to_functional
from pbconv.passes.idioms.activations import IDIOMS
from pbconv.passes.pipelines import SIMPLIFYING, recognize_recurrences
from pbconv.passes.simplify.flatten import flatten
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.functions import Functions

with np.load(Path(__file__).parents[3] / "testdata/spellings.npz") as stored:
    RECORDED = dict(stored)
NAMES = [key.removesuffix(":graph") for key in RECORDED if key.endswith(":graph")]
LEFTOVERS = {"While", "SpaceToBatchND", "Mul", "AddV2", "TensorListStack", "TensorListGather"}


def flattened(function):
    rewriter = Rewriter(function, Functions(function.body.functions))
    rewriter.run(flatten())
    return rewriter


@pytest.mark.parametrize("name", NAMES)
def test_a_layer_becomes_its_op_and_gives_tensorflows_result(name):
    graph = decode_graph(pbconv.read_graph(RECORDED[f"{name}:graph"].tobytes()))
    rewriter = flattened(to_functional(flattened(function_of(graph, ["Identity"])).function))
    rewriter.run(rename_twins)
    rewriter.sweep((*SIMPLIFYING, *IDIOMS))
    rewriter.run(recognize_recurrences)
    assert_valid(rewriter.function)
    wanted = name.partition("/")[0]
    found = {op.removeprefix("Stateless") for op in ops_of(rewriter.function)}
    assert wanted in found
    assert wanted == "While" or not found & LEFTOVERS
    (y,) = run(rewriter.function, {"x": RECORDED[f"{name}:x"]})
    assert_close(y, RECORDED[f"{name}:y"])
