"""Rules about shapes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from pbconv.base import shapes
from pbconv.base.errors import Diagnostic
from pbconv.checks.rule import FLOAT_T, Rule, attr, node
from pbconv.checks.subject import Subject
from pbconv.formats.tensors import encode_shape
from pbconv.graph import Node, ShapeAttr
from pbconv.graph.order import TF1_CONTROL_FLOW
from pbconv.infer.forward import Inference, Inferred
from pbconv.kernel.facts import Fact
from pbconv.proto.graph_pb2 import NodeDef
from pbconv.schema import opdefs

RECORDED = "_output_shapes"


@cache
def _input_ranks() -> dict[str, dict[str, int]]:
    """By op and input. `make opdefs` writes the table."""
    table = Path(__file__).with_name("input_ranks.tsv").read_text("ascii")
    return {
        op: {name: int(rank) for name, _, rank in (pair.partition("=") for pair in pairs)}
        for op, *pairs in map(str.split, table.splitlines())
    }


def _find_wrong_ranks(subject: Subject) -> Iterator[Diagnostic]:
    """The importer is stricter than many kernels, and looks into TF1 branches and loops too."""
    root = subject.instance()
    body = subject.bodies[root]
    for name, found in root.function.body.nodes.items():
        is_reported = name in body.inferred.problems and body.always_runs(name)
        if not (ranks := _input_ranks().get(found.op)) or name in root.broken or is_reported:
            continue
        for arg, ref in zip(opdefs.spread(opdefs.get(found.op).inputs, found.attrs), found.inputs):
            shape = body.inferred[ref].shape
            if shape is not None and len(shape) != ranks.get(arg.name, len(shape)):
                wanted = "a vector" if ranks[arg.name] else "a scalar"
                message = f"{arg.name} must be {wanted}, but {ref} has shape {shapes.show(shape)}"
                yield found.problem("shape", message)


def _recorded(found: Node) -> list[shapes.Shape] | None:
    listed = found.attrs.get(RECORDED)
    if not isinstance(listed, tuple) or not all(type(item) is ShapeAttr for item in listed):
        return None
    return [item.dims for item in listed]


def _find_stale(subject: Subject) -> Iterator[Diagnostic]:
    """As TensorFlow's importer does, this goes on from each recorded shape that fits."""
    root = subject.instance()
    nodes = root.function.body.nodes
    if not any(RECORDED in found.attrs for found in nodes.values()):
        return
    plain = subject.bodies[root].inferred
    inference, narrowed = Inference(subject.functions), Inferred(dict(plain.facts))
    changed: set[str] = set()
    for name, found in nodes.items():
        if name in root.broken or name in plain.problems:
            continue
        if found.op not in TF1_CONTROL_FLOW and any(ref.node in changed for ref in found.inputs):
            inference.update(found, narrowed)
            changed.add(name)
            if problem := narrowed.problems.get(name):
                why = f"with the shapes that {RECORDED} gives its inputs, {problem.message}"
                yield found.problem("output-shapes", why)
                continue
        if (recorded := _recorded(found)) is None:
            continue
        facts = list(narrowed.facts[name])
        if len(recorded) < len(facts) and found.op == subject.graph.nodes[name].op:
            message = f"attr {RECORDED} has {len(recorded)} shapes for {len(facts)} outputs"
            yield found.problem("output-shapes", message, RECORDED)
            continue
        for port, (fact, shape) in enumerate(zip(facts, recorded)):
            if not _is_as_in_tensorflow(found, port, fact):
                continue
            if min(filter(None, shape or ()), default=0) < 0 or not shapes.compatible(
                fact.shape, shape
            ):
                message = (
                    f"attr {RECORDED} says that output {port} is {shapes.show(shape)}, "
                    f"but it is {shapes.show(fact.shape)}"
                )
                yield found.problem("output-shapes", message, RECORDED)
                break
            if (merged := shapes.merge(fact.shape, shape)) != fact.shape:
                facts[port] = replace(fact, shape=merged)
                changed.add(name)
        narrowed.facts[name] = tuple(facts)


def _is_as_in_tensorflow(found: Node, port: int, fact: Fact) -> bool:
    """Its importer has shapes of its own for handles, and for what only a gradient reads."""
    outputs = op_def.outputs if (op_def := opdefs.find(found.op)) else ()
    name = outputs[port].name if port < len(outputs) else ""
    is_spare = port > 0 and found.op.startswith(("FusedBatchNorm", "_Fused", "CudnnRNN"))
    return not (is_spare or name.endswith("handle") or (fact.dtype and fact.dtype.kind == "handle"))


def _fix_stale(problem: Diagnostic, stored: NodeDef, subject: Subject) -> str | None:
    if problem.attr is None or stored.name in subject.in_doubt(None, of_types=False):
        return None
    return f"set {RECORDED} to {', '.join(map(shapes.show, record_shapes(stored, subject)))}"


def record_shapes(stored: NodeDef, subject: Subject) -> list[shapes.Shape]:
    """The new shapes rest on the graph alone, and not on other recorded shapes."""
    facts: Mapping[str, tuple[Fact, ...]] = subject.bodies[subject.instance()].inferred.facts
    listed = stored.attr[RECORDED].list.shape
    found = subject.instance().function.body.nodes[stored.name]
    written: list[shapes.Shape] = []
    del listed[:]
    for port, fact in enumerate(facts.get(stored.name, ())):
        is_sure = _is_as_in_tensorflow(found, port, fact) and fact.shape is not None
        dims = [dim if type(dim) is int else None for dim in fact.shape or ()]
        written.append(tuple(dims) if is_sure else None)
        encode_shape(written[-1], listed.add())
    return written


RULES = [
    Rule(
        "shape",
        "error",
        "The inputs' shapes or known values do not fit the op or the function that it calls.",
        """The node would fail on any input. `pbconv inspect --nodes` shows the shape of every
        tensor. In a branch or a loop, which may never run, this is a warning.""",
        node("MatMul", FLOAT_T, inputs=("x", "x")),
        find=_find_wrong_ranks,
    ),
    Rule(
        "output-shapes",
        "error",
        "`_output_shapes` records a shape that the node no longer gives.",
        """TensorFlow writes this attr as it exports a graph, and checks it on import. It goes
        stale when you change an input's shape, a stride or a constant. pbconv runs the graph
        all the same, but TensorFlow fails with "has an _output_shapes attribute inconsistent
        with the GraphDef".""",
        node("Relu", FLOAT_T, attr(RECORDED, "list { shape { dim { size: 8 } } }")),
        find=_find_stale,
        fix=_fix_stale,
        fixes="writes the shapes that the graph now gives.",
    ),
]
