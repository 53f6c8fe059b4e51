"""One XlaCallModule node's module as a function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pbconv.formats.stablehlo.decoding import InvalidModule
from pbconv.formats.stablehlo.parsing import read_module
from pbconv.formats.stablehlo.reader import ENTRY
from pbconv.graph import FuncRef, ShapeAttr
from pbconv.graph.attrs import to_bytes
from pbconv.loading.stablehlo import (
    bits,
    control,
    convolution,
    elementwise,
    idioms,
    indexing,
    linalg,
    products,
    random,
    reductions,
    shaping,
    slicing,
    sorting,
    windows,
)
from pbconv.loading.stablehlo.draft import Draft
from pbconv.loading.stablehlo.operands import Operand
from pbconv.loading.stablehlo.table import Walk, dtype_of
from pbconv.rewrite.builder import Value, require
from pbconv.rewrite.library import GrowingLibrary

FAMILIES = (
    *(bits, control, convolution, elementwise, idioms, indexing, linalg, products, random),
    *(reductions, shaping, slicing, sorting, windows),
)
"""Importing these fills the table."""


class Translated(NamedTuple):
    function: FuncRef
    forwarded: dict[int, int]
    """For each output that is one of the inputs, which."""


def translate(attrs: Mapping[str, Any], library: GrowingLibrary) -> Translated:
    """`attrs` are the node's, with the defaults. The function is added to `library`."""
    require(not attrs["dim_args_spec"], "it has dim_args_spec, of JAX before 0.4.7")
    require(not attrs["has_token_input_output"], "it has side effects")
    module = read_module(to_bytes(attrs["module"]))
    entry = attrs.get(ENTRY, "main")
    main, b = module.body(entry), Draft(library)
    # Each platform's branch computes the same, but only the CPU's custom calls are known.
    platforms = [name.upper() for name in attrs["platforms"]]
    leading = [platforms.index("CPU") if "CPU" in platforms else 0] if len(platforms) > 1 else []
    declared = [argument.type for argument in main.arguments]
    results = module.functions[entry].attrs["function_type"].results
    for name, types in (("Tin", declared[len(leading) :]), ("Tout", results)):
        if (found := tuple(map(dtype_of, types))) != attrs[name]:
            raise InvalidModule(f"{entry} has {list(found)}, but {name} is {list(attrs[name])}")
    require(all(t.shape is not None for t in declared), "the rank of an input is not known")
    forwarded: dict[int, int] = {}

    def build(args: list[Value]) -> list[Value]:
        given = [b.constant(index, dtype_of(declared[0])) for index in leading]
        checked = [
            b.EnsureShape(x, shape=ShapeAttr(t.shape)) for x, t in zip(args, declared[len(given) :])
        ]
        walk = Walk(b, module, checks_shapes="shape_assertions" not in attrs["disabled_checks"])
        operands = [Operand.of(x, x.sizes) for x in (*given, *checked)]
        made = [x.dense() for x in walk.block(main, operands, {}, walk.apply)]
        places = {x.ref: at for at, x in enumerate(checked)}
        forwarded.update({at: places[x.ref] for at, x in enumerate(made) if x.ref in places})
        return made

    return Translated(b.function("stablehlo", attrs["Tin"], build), forwarded)
