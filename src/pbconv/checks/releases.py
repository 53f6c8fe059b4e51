"""What keeps a graph from loading or running in an older TensorFlow."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from pbconv.analysis.survey import Survey
from pbconv.base.errors import Diagnostic
from pbconv.schema.releases import Release

_CODES = {"definition": "too-new", "spelling": "too-new", "kernel": "no-older-kernel"}


def release_problems(survey: Survey, release: Release) -> Iterator[Diagnostic]:
    """Of the main graph and the functions that it calls. A missing CPU kernel is a warning."""
    for body, node in survey.nodes():
        name = body.instance.function.name
        written = (survey.graph.functions[name].body if name else survey.graph).nodes.get(node.name)
        if not written or node.name in body.instance.broken or node.op == "_Arg":
            continue
        if node.op in survey.graph.functions:
            continue
        inputs = [body.inferred[ref].shape for ref in node.inputs]
        for lack in release.lacks(node, inputs, written.attrs):
            yield dataclasses.replace(
                node.problem(_CODES[lack.kind], lack.message, lack.attr),
                function=name or None,
                severity="warning" if lack.kind == "kernel" else "error",
            )
