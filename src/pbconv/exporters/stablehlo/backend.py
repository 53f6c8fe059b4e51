"""Writing a StableHLO module."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pbconv.exporters.mlir import syntax
from pbconv.exporters.preparing import Needs
from pbconv.exporters.program import Body, Options, Program, lower
from pbconv.exporters.stablehlo import arrays, control, elementwise, layers, reductions, xla
from pbconv.exporters.stablehlo.tape import HLO, Tape, names_of, types_of
from pbconv.graph import Node
from pbconv.passes import pipelines
from pbconv.passes.thresholds import before_thresholds, is_exact

FAMILIES = (arrays, control, elementwise, layers, reductions, xla)
"""Importing these fills the table."""


def needs(options: Options) -> Needs:
    return Needs(HLO, pipelines.for_stablehlo, fixed_sizes=True)


def write(program: Program, path: Path, options: Options) -> None:
    tape = Tape(strict={id(node) for body in program.main.nested() for node in _strict(body)})
    args = [tape.new(fact.dtype, fact.shape) for fact in program.main.args]
    results = lower(HLO, tape, program.main, args)
    taken = [f"{x.name}: {x.type} {_named(name)}" for x, name in zip(args, program.inputs)]
    given = [f"{x.type} {_named(name)}" for x, name in zip(results, program.outputs)]
    with open(path, "w", encoding="ascii", newline="\n") as file:
        file.write(f"module {{\n  func.func @main({', '.join(taken)}) -> ({', '.join(given)}) {{\n")
        file.writelines(tape.lines(depth=2))
        file.write(f"    return {names_of(results)} : {types_of(results)}\n  }}\n}}\n")


def _strict(body: Body) -> Iterator[Node]:
    """The nodes that must round as TensorFlow does. After a tanh or a MatMul it is too late."""
    nodes = body.function.body.nodes
    for name in before_thresholds(body.function):
        if all(is_exact(nodes[ref.node]) for ref in nodes[name].inputs):
            yield nodes[name]


def _named(name: str) -> str:
    return f"{{pbconv.name = {syntax.string(name)}}}"
