"""A loop of GRU cells, and the changes to it after which it must stay a loop."""

from dataclasses import dataclass

import numpy as np
import pytest
from rewrites import assert_same_values, assert_valid, function_of, ops_of, random_feeds
from sketches import BOOL, FLOAT, INT, VARIANT, Sketch

from pbconv.formats.graphdef import decode_graph
from pbconv.graph import FuncRef
from pbconv.passes.pipelines import SIMPLIFYING, recognize_recurrences
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.functions import Functions

RNG = np.random.default_rng(0)
TYPES = [INT, INT, VARIANT, VARIANT, FLOAT, FLOAT]


@dataclass
class Loop:
    start: int = 0
    stride: int = 1
    steps: int | str = 4
    test: str = "Less"
    read_at: int | None = None
    write_at: int | None = None
    written: str = "h"
    reserved: int = 4
    state_rows: int = 2
    fed_weights: bool = False
    keeps: str = "update"
    one: float = 1.0
    addend: tuple = (3,)
    has_effect: bool = False
    swaps_rows: bool = False
    shape: tuple = (4, 2, 3)

    def body(self):
        g = Sketch()
        i, steps, inputs, outputs, h, fed = map(g.arg, TYPES)
        at = i if self.read_at is None else self.read_at
        x = g.add("TensorListGetItem", inputs, at, -1, element_dtype=FLOAT)
        both = g.add("AddV2", *[g.add("MatMul", v, RNG.normal(size=(3, 6))) for v in (x, h)])
        strides, masks = [-1 if self.swaps_rows else 1, 1], {"begin_mask": 1, "end_mask": 1}
        update, reset = (
            g.add("Sigmoid", g.add("StridedSlice", both, [0, n], [0, n + 3], strides, **masks))
            for n in (0, 3)
        )
        given = g.add("MatMul", x, fed if self.fed_weights else RNG.normal(size=(3, 3)))
        given = g.add("AddV2", given, RNG.normal(size=self.addend))
        recalled = g.add("MatMul", g.add("Mul", reset, h), RNG.normal(size=(3, 3)))
        candidate = g.add("Tanh", g.add("AddV2", given, recalled))
        rest = g.add("Sub", self.one, update)
        shares = {"update": (update, rest), "rest": (rest, update), "reset": (reset, rest)}
        kept, added = shares[self.keeps]
        h = g.add("AddV2", g.add("Mul", kept, h), g.add("Mul", added, candidate))
        at = i if self.write_at is None else self.write_at
        outputs = g.add("TensorListSetItem", outputs, at, h if self.written == "h" else candidate)
        after = [g.add("Assert", g.add("Less", i, 9), i)] if self.has_effect else []
        i = g.add("AddV2", i, self.stride, after=after)
        return g.function("body", [i, steps, inputs, outputs, h, fed], TYPES)

    def function(self):
        cond, g = Sketch(), Sketch()
        i, steps, *_ = map(cond.arg, TYPES)
        test = cond.function("cond", [cond.add(self.test, i, steps)], [BOOL])
        x = g.feed("x", FLOAT, self.shape)
        steps, reserved = self.steps, self.reserved
        if isinstance(steps, str):
            axis = "TB".index(steps)
            steps = g.add(
                "StridedSlice", g.add("Shape", x), [axis], [axis + 1], [1], shrink_axis_mask=1
            )
            reserved = 1 if reserved == 1 else steps
        inputs = g.add("TensorListFromTensor", x, -1)
        outputs = g.add("TensorListReserve", [2, 3], reserved, element_dtype=FLOAT)
        h, fed = g.feed("h", FLOAT, (self.state_rows, 3)), g.feed("w", FLOAT, (3, 3))
        functions = {"cond": FuncRef("cond"), "body": FuncRef("body")}
        g.add("While", self.start, steps, inputs, outputs, h, fed, name="loop", **functions)
        g.add("TensorListStack", "loop:3", -1, name="y", element_dtype=FLOAT)
        return function_of(decode_graph(g.proto(test, self.body())), ["y", "loop:4", "loop:0"])


def recognized(loop, **feeds):
    before = loop.function()
    feeds = random_feeds(before, open_size=2) | feeds
    rewriter = Rewriter(before, Functions(before.body.functions), keep=set(feeds))
    rewriter.sweep(SIMPLIFYING)
    rewriter.run(recognize_recurrences)
    assert_valid(rewriter.function)
    assert_same_values(before, rewriter.function, feeds)
    return "While" not in ops_of(rewriter.function)


@pytest.mark.parametrize(
    "change",
    [{}, {"keeps": "rest"}, {"write_at": 0, "reserved": 1}, {"steps": "T", "shape": (None, 2, 3)}],
    ids=str,
)
def test_a_loop_of_cells_becomes_one_op(change):
    assert recognized(Loop(**change))


def test_without_steps_the_last_output_is_zeros():
    loop = Loop(steps="T", shape=(None, 2, 3), write_at=0, reserved=1)
    assert recognized(loop, x=np.zeros((0, 2, 3)))


@pytest.mark.parametrize(
    "change",
    [
        {"start": 1},
        {"stride": 2},
        {"steps": 3},
        {"steps": "B", "shape": (None, None, 3)},
        {"test": "Greater"},
        {"read_at": 0},
        {"write_at": 0},
        {"write_at": 1},
        {"written": "candidate"},
        {"reserved": 5},
        {"state_rows": 1},
        {"fed_weights": True},
        {"keeps": "reset"},
        {"one": 2.0},
        {"addend": (2, 3)},
        {"has_effect": True},
        {"swaps_rows": True},
    ],
    ids=str,
)
def test_any_other_loop_stays(change):
    assert not recognized(Loop(**change))
