"""Writing a StableHLO module, and running it in XLA to verify it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pbconv.base import extras
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.exporters.mlir import syntax
from pbconv.exporters.preparing import Needs
from pbconv.exporters.program import Options, Program, lower
from pbconv.exporters.stablehlo import arrays, control, elementwise, layers, reductions, xla
from pbconv.exporters.stablehlo.tape import HLO, Tape, names_of, types_of
from pbconv.passes import pipelines

FAMILIES = (arrays, control, elementwise, layers, reductions, xla)
"""Importing these fills the table."""


def needs(options: Options) -> Needs:
    return Needs(HLO, pipelines.for_stablehlo, fixed_sizes=True)


def write(program: Program, path: Path, options: Options) -> None:
    tape = Tape()
    args = [tape.new(fact.dtype, fact.shape) for fact in program.main.args]
    results = lower(HLO, tape, program.main, args)
    taken = [f"{x.name}: {x.type} {_named(name)}" for x, name in zip(args, program.inputs)]
    given = [f"{x.type} {_named(name)}" for x, name in zip(results, program.outputs)]
    with open(path, "w", encoding="ascii", newline="\n") as file:
        file.write(f"module {{\n  func.func @main({', '.join(taken)}) -> ({', '.join(given)}) {{\n")
        file.writelines(tape.lines(depth=2))
        file.write(f"    return {names_of(results)} : {types_of(results)}\n  }}\n}}\n")


def _named(name: str) -> str:
    return f"{{pbconv.name = {syntax.string(name)}}}"


def runner(path: Path, program: Program, options: Options) -> Callable[[list[Array]], list[Array]]:
    jax = extras.require("jax", package="jax", extra="stablehlo")
    cpu = jax.devices("cpu")[0]
    with _in_xla(jax):
        compiled = cpu.client.compile_and_load(path.read_text("ascii"), [cpu])

    def run(args: list[Array]) -> list[Array]:
        with _in_xla(jax):
            return list(map(np.asarray, compiled.execute([jax.device_put(x, cpu) for x in args])))

    return run


@contextmanager
def _in_xla(jax: Any) -> Iterator[None]:
    """With 64-bit types, which JAX would otherwise narrow."""
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        raise PbconvError(printable(f"XLA says: {str(error)[:1000]}")) from None
    finally:
        jax.config.update("jax_enable_x64", before)
