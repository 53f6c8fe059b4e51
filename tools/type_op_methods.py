"""Write the stub that gives each of the builder's op methods its types."""

import keyword
from pathlib import Path

from pbconv.decompose.driver import superseded_ops
from pbconv.kernel import registry
from pbconv.rewrite import op_methods
from pbconv.schema import opdefs
from pbconv.schema.legacy import is_outdated
from pbconv.schema.twins import TWINS

STUB = Path(op_methods.__file__).with_suffix(".pyi")
# Passes have no use for the other families. `b.op("Name", ...)` makes any op.
FAMILIES = ("array.", "math.", "nn.", "image.", "state.tensor_lists", "state.branching")
HEAD = """\
# Written by `make op-methods`. It has canonical ops only, so mypy refuses `b.Add`.
# ruff: noqa
# fmt: off
from collections.abc import Sequence

from pbconv.base.dtypes import DType
from pbconv.graph import FuncRef, ShapeAttr
from pbconv.rewrite.builder import Operand as X, Value

class OpMethods:
"""
TYPES = {"int": "int", "float": "float", "bool": "bool", "string": "str"}
TYPES |= {"type": "DType", "shape": "ShapeAttr", "func": "FuncRef"}


def method(op):
    """One line of the stub, or None if Python cannot spell the op's signature."""
    op_def = opdefs.get(op)
    implied = {name for arg in op_def.inputs for name in (arg.number_attr, arg.type_list_attr)}
    inferred = {arg.type_attr for arg in op_def.inputs}
    parameters = ["self"]
    for arg in op_def.inputs:
        name = arg.name + "_" * (keyword.iskeyword(arg.name) or arg.name in op_def.attrs)
        parameters.append(f"{name}: {'Sequence[X]' if arg.is_list else 'X'}")
    keywords = []
    for attr in op_def.attrs.values():
        item = attr.type.removeprefix("list(").removesuffix(")")
        if item not in TYPES or keyword.iskeyword(attr.name):
            return None
        if attr.name not in implied:
            kind = TYPES[item] if item == attr.type else f"Sequence[{TYPES[item]}]"
            is_optional = attr.default is not None or attr.name in inferred
            keywords.append(f"{attr.name}: {kind}{' = ...' * is_optional}")
    parameters += ["/", *["*"] * bool(keywords), *keywords]
    result = "Value" if op_def.gives_one else "list[Value]"
    return f"    def {op}({', '.join(parameters)}) -> {result}: ...\n"


def methods():
    yield from map(method, ("StatelessIf", "StatelessWhile"))
    for name, op in sorted(registry.all_ops().items()):
        is_canonical = name not in TWINS and name not in superseded_ops() and not is_outdated(name)
        is_wanted = op.module.removeprefix("pbconv.ops.").startswith(FAMILIES)
        if is_canonical and is_wanted and name.isidentifier() and (line := method(name)):
            yield line


if __name__ == "__main__":
    STUB.write_text(HEAD + "".join(methods()), encoding="utf-8", newline="\n")
