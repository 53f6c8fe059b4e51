"""What keeps a graph from loading or running in an older TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pbconv.base.errors import Diagnostic
from pbconv.checks.rule import Rule
from pbconv.checks.subject import Subject
from pbconv.schema.releases import Release

_REMEDY = """
    `check` looks for this only with --for-tensorflow VERSION. The same flag makes `optimize` and
    `export --to saved-model` write the graph for that version."""


def release_problems(subject: Subject, release: Release) -> Iterator[Diagnostic]:
    """In the main graph and the functions that it calls."""
    functions = subject.graph.functions
    for instance, body in subject.bodies.items():
        function = instance.function.name or None
        written = (functions[function].body if function else subject.graph).nodes
        for name, found in instance.function.body.nodes.items():
            if name in instance.broken or found.op == "_Arg" or found.op in functions:
                continue
            inputs = [body.inferred[ref].shape for ref in found.inputs]
            outputs = [fact.shape for fact in body.inferred.facts[name]]
            for lack in release.lacks(found, inputs, outputs, written.get(name, found).attrs):
                rule = _NO_KERNEL if lack.kind == "kernel" else _TOO_NEW
                problem = found.problem(rule.code, lack.message, lack.attr)
                yield replace(problem, function=function, severity=rule.severity)


_TOO_NEW = Rule(
    "too-new",
    "error",
    "An older TensorFlow lacks the op, an attr of it, or the attr's value.",
    """That TensorFlow stops with "Op type not registered" or "NodeDef mentions attr not in Op".
    Some releases ignore an attr that they do not know, and give another result."""
    + _REMEDY,
    "A SelectV2 node, for TensorFlow 1.13.",
)
_NO_KERNEL = Rule(
    "no-cpu-kernel",
    "warning",
    "An older TensorFlow loads the node, but has no CPU kernel that runs it correctly.",
    "The graph may still run there on a GPU." + _REMEDY,
    "A Conv2D node with data_format NCHW, for TensorFlow 1.15.",
)
RULES = [_TOO_NEW, _NO_KERNEL]
