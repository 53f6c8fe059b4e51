"""Graphs that ask for too much, and graphs that are merely large. Each has the output y."""

from functools import partial
from itertools import cycle, pairwise

import numpy as np
from sketches import BOOL, FLOAT, INT, Sketch, float_function

from pbconv.graph import FuncRef

HUGE = 10**6
IMAGE = np.ones((1, 2, 2, 1))


def one_op(op, *inputs, **attrs):
    sketch = Sketch()
    sketch.add(op, *inputs, name="y", **attrs)
    return sketch.proto()


def of_ones(op, *shapes):
    """An op on constants, each of which stores one value."""
    sketch = Sketch()
    inputs = [sketch.stored(f"ones{i}", shape, float_val=[1]) for i, shape in enumerate(shapes)]
    sketch.add(op, *inputs, name="y")
    return sketch.proto()


BOMBS = {
    "Const": partial(of_ones, "Neg", (HUGE, HUGE)),
    "Fill": partial(one_op, "Fill", [HUGE, HUGE], 1.0),
    "Tile": partial(one_op, "Tile", IMAGE, [1, HUGE, HUGE, 1]),
    "Pad": partial(one_op, "Pad", IMAGE, np.full((4, 2), HUGE)),
    "Broadcast": partial(of_ones, "AddV2", (HUGE,), (HUGE, 1)),
    "Resize": partial(one_op, "ResizeBilinear", IMAGE, [HUGE, HUGE]),
    "Window": partial(
        one_op, "MaxPool", IMAGE, ksize=(1, HUGE, HUGE, 1), strides=(1, 1, 1, 1), padding="SAME"
    ),
}


def calling(callee, *functions):
    sketch = Sketch()
    sketch.call(callee, sketch.feed("x", FLOAT, (2,)), name="y")
    return sketch.proto(*functions)


def negate(body, x):
    return body.add("Neg", x)


def call_twice(callee, body, x):
    return body.call(callee, body.call(callee, x))


def recursion():
    return calling("f", float_function("f", lambda body, x: body.call("f", x)))


def doubling_calls(depth):
    """Each function calls the one below it twice."""
    above = [float_function(f"f{i + 1}", partial(call_twice, f"f{i}")) for i in range(depth)]
    return calling(f"f{depth}", float_function("f0", negate), *above)


def endless_while():
    cond, sketch = Sketch(), Sketch()
    cond.arg(FLOAT)
    always = cond.function("cond", [cond.const(True)], [BOOL])
    x = sketch.feed("x", FLOAT, (2,))
    sketch.add("While", x, name="y", T=(FLOAT,), cond=FuncRef("cond"), body=FuncRef("body"))
    return sketch.proto(always, float_function("body", negate))


def endless_tf1_loop():
    sketch = Sketch()
    (last,) = sketch.tf1_loop(
        "loop", [1.0], [], lambda x: sketch.add("Equal", x, x), lambda x: [negate(sketch, x)]
    )
    sketch.add("Identity", last, name="y")
    return sketch.proto()


def braces(count):
    """Text, since no message can nest as deep."""
    return b"node { " + b'attr { key: "a" value { func { ' * (count // 3) + b"}" * count


def chain(length):
    """Stored last node first."""
    names = ["x", *map(str, range(length - 1)), "y"]
    steps = list(zip(pairwise(names), cycle(["Neg", "Identity", "Neg"])))
    sketch = Sketch()
    sketch.feed("x", FLOAT, (2,))
    for (source, name), op in reversed(steps):
        sketch.add(op, source, name=name, T=FLOAT)
    return sketch.proto()


def concat(width):
    """Each input is a node of its own."""
    sketch = Sketch()
    x = sketch.feed("x", FLOAT, (2,))
    parts = [sketch.add("Abs", x, name=str(index), T=FLOAT) for index in range(width)]
    sketch.add("ConcatV2", *parts, 0, name="y", T=FLOAT, N=width, Tidx=INT)
    return sketch.proto()
