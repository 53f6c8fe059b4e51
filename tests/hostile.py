"""Graphs that ask for too much, and graphs that are merely large. Each has the output y."""

from itertools import pairwise

from graph_text import BOOL, FLOAT, INT, call, const, function, graph, inner, node, placeholder

HUGE = 10**6


def integers(name, *values, sizes=None):
    return const(name, sizes or [len(values)], f"int_val: {list(values)}", "DT_INT32")


ONE, IMAGE = const("one", values="float_val: 1"), const("image", [1, 2, 2, 1], "float_val: 1")
BOMBS = {
    "Const": [const("big", [HUGE, HUGE], "float_val: 1"), node("y", "Neg", "big", T=FLOAT)],
    "Fill": [ONE, integers("n", HUGE, HUGE), node("y", "Fill", "n", "one", T=FLOAT)],
    "Tile": [IMAGE, integers("n", 1, HUGE, HUGE, 1), node("y", "Tile", "image", "n", T=FLOAT)],
    "Pad": [IMAGE, integers("n", HUGE, sizes=[4, 2]), node("y", "Pad", "image", "n", T=FLOAT)],
    "Broadcast": [
        const("row", [HUGE], "float_val: 1"),
        const("column", [HUGE, 1], "float_val: 2"),
        node("y", "AddV2", "row", "column", T=FLOAT),
    ],
    "Resize": [
        IMAGE,
        integers("n", HUGE, HUGE),
        node("y", "ResizeBilinear", "image", "n", T=FLOAT),
    ],
    "Window": [
        IMAGE,
        node(
            "y",
            "MaxPool",
            "image",
            ksize=f"list {{ i: [1, {HUGE}, {HUGE}, 1] }}",
            strides="list { i: [1, 1, 1, 1] }",
            padding='s: "SAME"',
        ),
    ],
}


def recursion():
    endless = function("f", call("a", "f", "x", inner), "a:output:0")
    return graph(placeholder("x", 2), call("y", "f", "x"), functions=[endless])


def doubling_calls(depth):
    """Each function calls the one below it twice."""
    functions = [function("f0", inner("a", "Neg", "x", T=FLOAT), "a:y:0")]
    for level in range(depth):
        body = call("a", f"f{level}", "x", inner) + call("b", f"f{level}", "a:output:0", inner)
        functions.append(function(f"f{level + 1}", body, "b:output:0"))
    return graph(placeholder("x", 2), call("y", f"f{depth}", "x"), functions=functions)


def endless_while():
    yes = const("yes", values="bool_val: true", dtype="DT_BOOL").replace("node", "node_def")
    cond = function("cond", yes, "yes:output:0").replace(f'"y" {FLOAT}', f'"y" {BOOL}')
    body = function("body", inner("a", "Neg", "x", T=FLOAT), "a:y:0")
    named = {name: f'func {{ name: "{name}" }}' for name in ("cond", "body")}
    loop = node("y", "While", "x", T=f"list {{ {FLOAT} }}", **named)
    return graph(placeholder("x", 2), loop, functions=[cond, body])


def endless_tf1_loop():
    return graph(
        ONE,
        node("enter", "Enter", "one", T=FLOAT, frame_name='s: "loop"'),
        node("merge", "Merge", "enter", "next", T=FLOAT, N="i: 2"),
        node("same", "Equal", "merge", "merge", T=FLOAT),
        node("cond", "LoopCond", "same"),
        node("switch", "Switch", "merge", "cond", T=FLOAT),
        node("step", "Neg", "switch:1", T=FLOAT),
        node("next", "NextIteration", "step", T=FLOAT),
        node("y", "Exit", "switch", T=FLOAT),
    )


def braces(count):
    return b"node { " + b'attr { key: "a" value { func { ' * (count // 3) + b"}" * count


def chain(length):
    """Stored last node first."""
    names, ops = ["x", *map(str, range(length - 1)), "y"], ("Neg", "Identity", "Neg")
    nodes = [node(b, ops[i % 3], a, T=FLOAT) for i, (a, b) in enumerate(pairwise(names))]
    return graph(placeholder("x", 2), *nodes[::-1])


def concat(width):
    """Each input is a node of its own."""
    names = list(map(str, range(width)))
    parts = [node(name, "Abs", "x", T=FLOAT) for name in names]
    axis = const("axis", values="int_val: 0", dtype="DT_INT32")
    joined = node("y", "ConcatV2", *names, "axis", T=FLOAT, N=f"i: {width}", Tidx=INT)
    return graph(placeholder("x", 2), *parts, axis, joined)
