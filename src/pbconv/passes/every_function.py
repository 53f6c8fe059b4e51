"""Rewriting a graph and each function that it calls, where the functions stay functions."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from pbconv.graph import Function
from pbconv.graph.subgraph import PLACEHOLDERS
from pbconv.infer.bodies import infer_bodies
from pbconv.infer.forward import Inferred
from pbconv.rewrite.library import GrowingLibrary
from pbconv.schema.functions import Functions, Instance


def rewrite_every_function(
    main: Function, rewrite: Callable[[Instance, Function, Inferred], Function]
) -> Function:
    """`added_functions` of the result has the new forms of the library's functions.

    `rewrite` gets each function with the library so far, and the facts that hold in all its calls.
    A function with attr parameters or with errors stays as it is. No placeholder is dropped.
    """
    root = Instance(main, [], set())
    library = GrowingLibrary(main.body.functions, main.body.producer)
    for instance, body in infer_bodies(root, Functions(main.body.functions)).items():
        if instance.function.parameters or instance.broken:
            continue
        old = _with_library(instance.function, library)
        new = rewrite(instance, old, body.inferred)
        if new is old:
            continue
        if isinstance(grown := new.body.functions, GrowingLibrary):
            library = grown
        inputs = {name: node for name, node in old.body.nodes.items() if node.op in PLACEHOLDERS}
        new = dataclasses.replace(new, body=new.body.with_nodes(inputs | new.body.nodes))
        if instance is root:
            main = new
        else:
            library.added[new.name] = new
    return _with_library(main, library)


def _with_library(function: Function, library: GrowingLibrary) -> Function:
    return dataclasses.replace(function, body=dataclasses.replace(function.body, functions=library))
