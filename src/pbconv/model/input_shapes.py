"""Giving an input another shape than the one that it declares."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from pbconv.analysis.survey import Survey, placeholder
from pbconv.base import shapes
from pbconv.base.errors import PbconvError, printable
from pbconv.base.listening import note
from pbconv.base.shapes import Ranked
from pbconv.graph import ShapeAttr
from pbconv.graph.subgraph import FEEDABLE
from pbconv.loading.opening import Opened


def with_input_shapes(
    opened: Opened, given: Mapping[str, Ranked], may_open: bool = False
) -> Opened:
    """The model with these shapes on its placeholders. An empty name is that of the only input.

    Without `may_open`, only a shape that contradicts the declared one is put in its place, and an
    unknown size in it stands for the declared one.
    """
    survey = Survey(opened)
    nodes = {}
    for name, shape in given.items():
        ref = survey.ref(name := name or survey.only_input("the shape"))
        node = opened.graph.nodes.get(ref.node)
        if node is None or node.op not in FEEDABLE:
            if may_open:
                message = f"{name} is not a placeholder; cut the graph there first, with -i"
                raise PbconvError(printable(message))
            continue
        fact = survey.fact(ref)
        if not may_open:
            if fact.shape is None or shapes.compatible(fact.shape, shape):
                continue
            if len(shape) == len(fact.shape):
                shape = tuple(old if new is None else new for old, new in zip(fact.shape, shape))
            note(f"{name}: declared as {shapes.show(fact.shape)}, taken as {shapes.show(shape)}")
        if node.inputs:
            attrs = {"dtype": fact.dtype, "shape": ShapeAttr(shape)}
            nodes[node.name] = node.replace(attrs=attrs)
        else:
            nodes[node.name] = placeholder(node.name, fact.dtype, shape, opened.graph.producer)
    if not nodes:
        return opened
    return dataclasses.replace(opened, graph=opened.graph.with_nodes(opened.graph.nodes | nodes))
