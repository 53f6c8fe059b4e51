"""Sweeps over a graph, which is validated after each one, and whose values must stay the same."""

from collections import Counter

import numpy as np

from pbconv.graph import Function, Graph, Ref
from pbconv.infer.forward import Inference
from pbconv.kernel.state import State
from pbconv.passes.canonical.superseded import unfuse
from pbconv.passes.canonical.twins import rename_twins
from pbconv.passes.simplify.flatten import flatten
from pbconv.rewrite.passes import Rewriter
from pbconv.runtime.session import Options, Session
from pbconv.schema.functions import Functions, normalize_function


def assert_valid(function):
    """Sound, in order, and with the types that the normalizer would give it."""
    checked = normalize_function(function)
    assert [found.message for found in checked.problems if found.severity == "error"] == []
    seen = set()
    for name, node in function.body.nodes.items():
        assert node.name == name
        assert node.dtypes == checked.function.body.nodes[name].dtypes, name
        assert node.op == "Merge" or seen.issuperset(node.sources()), name
        seen.add(name)


def function_of(source, outputs):
    """`source` is a Sketch or a Graph."""
    graph = source if isinstance(source, Graph) else Graph(source.nodes, producer=2000)
    instance = normalize_function(Function.of(graph, list(map(Ref.parse, outputs))))
    assert not instance.broken, instance.problems
    return instance.function


def run(function, feeds):
    nodes = function.body.nodes
    types = {Ref(name): nodes[name].dtypes[0] for name in feeds}
    session = Session(function.body, State(), Options(optimize=False))
    values = [np.array(feeds[ref.node], dtype.numpy) for ref, dtype in types.items()]
    for value in values:
        value.flags.writeable = False
    return session.prepare(types, function.results)(values)


def random_feeds(function, open_size=7):
    rng = np.random.default_rng(0)
    return {
        name: 3 * rng.normal(size=[open_size if n is None else n for n in node.attrs["shape"].dims])
        for name, node in function.body.nodes.items()
        if node.op == "Placeholder"
    }


def assert_same_values(before, after, feeds, tolerance=1e-5):
    for got, wanted in zip(run(after, feeds), run(before, feeds), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, tolerance, tolerance * scale)


def swept(source, outputs, *sweeps, feeds=None, tolerance=1e-5):
    """The function after the sweeps, checked on `feeds` or on random ones."""
    before = function_of(source, outputs)
    feeds = random_feeds(before) | (feeds or {})
    functions = Functions(before.body.functions)
    rewriter = Rewriter(before, functions, keep=set(feeds))
    rewriter.run(flatten(), rename_twins, unfuse)
    for rules in sweeps:
        rewriter.sweep(rules)
        assert_valid(rewriter.function)
        assert not Inference(functions).graph(rewriter.function.body, {}).problems
        assert_same_values(before, rewriter.function, feeds, tolerance)
    return rewriter.function


def ops_of(function):
    """How often each op occurs, but for inputs and constants."""
    ops = Counter(node.op for node in function.body.nodes.values())
    return {op: count for op, count in ops.items() if op not in ("Const", "Placeholder")}
