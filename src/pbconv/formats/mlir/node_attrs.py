"""A node's attrs: those that are spelt out, and those that the dialect leaves to the types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import DType
from pbconv.base.errors import LimitError, PbconvError
from pbconv.formats.attr_values import decode_attr
from pbconv.formats.mlir import constants
from pbconv.formats.mlir.attributes import Location
from pbconv.formats.mlir.scanning import Inexpressible
from pbconv.formats.mlir.types import FunctionType, Type
from pbconv.formats.text.faults import Fault
from pbconv.formats.text.reader import parse_text
from pbconv.graph import AttrParameter, FuncRef, Malformed, ShapeAttr, Tensor
from pbconv.graph.attrs import NO_VALUE, to_bytes, to_text
from pbconv.proto.graph_pb2 import AttrValue
from pbconv.schema import opdefs
from pbconv.schema.opdefs import Arg, OpDef

AFTER = "_after"
"""In pbconv's own MLIR: the names of all the ops that this one has control edges from."""
_SEGMENTS = {
    "inputs": ("operandSegmentSizes", "operand_segment_sizes"),
    "outputs": ("resultSegmentSizes", "result_segment_sizes"),
}
_OF_THE_DIALECT = frozenset(
    {AFTER, "device", "name", "is_stateless", "shape_invariant", "arg_attrs", "res_attrs"}
).union(*_SEGMENTS.values())
_MOST_FUNCTION_DEPTH = 20
_LONGEST_LIST = 2**17


def dtype_of(declared: Type, at: int) -> DType:
    if declared.dtype is None:
        raise Inexpressible(at, f"TensorFlow has no type like {declared.element}")
    return declared.dtype


def storable(text: str) -> str:
    """A name as protobuf's strings can hold it."""
    return to_bytes(text).decode(errors="backslashreplace")


def attrs_for(
    op: str, given: Mapping[str, Any], inputs: Sequence[Type], outputs: Sequence[Type], at: int
) -> dict[str, Any]:
    op_def = opdefs.find(op) or OpDef(op)
    attrs = {}
    for spelt, value in given.items():
        name = storable(spelt.removeprefix("tf."))
        if name in op_def.attrs:
            attrs[name] = plain(value, at, op_def.attrs[name].type)
            continue
        is_foreign = name in _OF_THE_DIALECT or "." in name
        if not is_foreign and not isinstance(value := plain(value, at), Malformed):
            attrs[name] = value
    counted: set[str] = set()
    typed: dict[str, Any] = {}
    for side, args, types in (
        ("inputs", op_def.inputs, inputs),
        ("outputs", op_def.outputs, outputs),
    ):
        segments = next((given[name] for name in _SEGMENTS[side] if name in given), None)
        lengths = _lengths(args, len(types), plain(segments, at, "list(int)"), attrs, counted)
        start = 0
        for arg, length in zip(args, lengths):
            found = tuple(dtype_of(declared, at) for declared in types[start : start + length])
            start += length
            if arg.number_attr:
                attrs[arg.number_attr] = length
            if arg.type_list_attr:
                attrs[arg.type_list_attr] = typed.setdefault(arg.type_list_attr, found)
            elif arg.type_attr and found:
                attrs[arg.type_attr] = typed.setdefault(arg.type_attr, found[0])
            counted.add(arg.number_attr or arg.type_list_attr)
    _add_from_types(op_def, attrs, given, inputs, outputs)
    return attrs


def _lengths(
    args: Sequence[Arg], total: int, segments: Any, attrs: Mapping[str, Any], counted: set[str]
) -> list[int]:
    """How many tensors each arg is. If that cannot be told, the normalizer says so later."""
    if isinstance(segments, tuple) and len(segments) == len(args):
        is_sound = all(type(size) is int and size >= 0 for size in segments)
        if is_sound and sum(segments) == total:
            return list(segments)

    def counter(arg: Arg) -> str:
        return arg.number_attr or arg.type_list_attr

    lists = [arg for arg in args if arg.is_list]
    open_lists = [arg for arg in lists if counter(arg) not in counted]
    if len(set(map(counter, open_lists))) > 1:
        open_lists = [arg for arg in open_lists if arg.length(attrs) is None]
    if len(set(map(counter, open_lists))) > 1:
        return []
    known = [0 if arg in open_lists else arg.length(attrs) or 0 for arg in args]
    share = max(total - sum(known), 0) // max(len(open_lists), 1)
    return [share if arg in open_lists else length for arg, length in zip(args, known)]


def _add_from_types(
    op_def: OpDef,
    attrs: dict[str, Any],
    given: Mapping[str, Any],
    inputs: Sequence[Type],
    outputs: Sequence[Type],
) -> None:
    """The shapes of the results, and what a handle holds."""
    missing = op_def.attrs.keys() - attrs.keys()
    held = next((found.held for found in (*outputs, *inputs) if found.held), None)
    for name in missing & {"dtype", "element_dtype"}:
        if held and held.dtype:
            attrs[name] = held.dtype
    if "shape" in missing and op_def.attrs["shape"].type == "shape" and outputs:
        is_handle = op_def.outputs[0].dtype is dtypes.RESOURCE if op_def.outputs else False
        attrs["shape"] = ShapeAttr(
            (held.shape if held else None) if is_handle else outputs[0].shape
        )
    result_shapes = tuple(ShapeAttr(found.shape) for found in outputs)
    if "output_shapes" in missing and op_def.attrs["output_shapes"].default is None:
        attrs["output_shapes"] = result_shapes
    elif "output_shapes" in op_def.attrs and op_def.attrs["output_shapes"].default == ():
        recorded = attrs.get("output_shapes")
        is_stale = isinstance(recorded, tuple) and len(recorded) not in (0, len(outputs))
        if is_stale or (recorded is None and "shape_invariant" in given):
            attrs["output_shapes"] = result_shapes
    if "shapes" in missing and "dtypes" in attrs and not inputs:
        attrs["shapes"] = result_shapes


def plain(value: Any, at: int, wanted: str = "", depth: int = 0) -> Any:
    """An attr as a GraphDef holds it. `wanted` is the type that the op's signature gives it."""
    if wanted == "list(int)" and _is_short_vector(value):
        value = tuple(min(item, 2**63 - 1) for item in map(int, value.array()))
    if isinstance(value, tuple):
        if any(isinstance(item, tuple | AttrParameter) for item in value):
            return NO_VALUE
        items = tuple(plain(item, at, wanted[len("list(") : -1], depth) for item in value)
        return NO_VALUE if any(isinstance(item, Malformed) for item in items) else items
    if isinstance(value, str) and wanted != "string":
        return _demangled(value, at)
    if isinstance(value, Type):
        return value.dtype or NO_VALUE
    if isinstance(value, FuncRef):
        if depth > _MOST_FUNCTION_DEPTH:
            raise Fault(at, "functions are nested in attrs more deeply than protobuf allows")
        inner = {storable(key): plain(item, at, "", depth + 1) for key, item in value.attrs.items()}
        return FuncRef(storable(value.name), inner)
    if isinstance(value, AttrParameter):
        return AttrParameter(storable(value.name))
    if isinstance(value, Tensor) and len(value.shape) > shapes.MAX_RANK:
        return NO_VALUE
    return NO_VALUE if value is None or isinstance(value, dict | FunctionType | Location) else value


def _is_short_vector(value: Any) -> bool:
    if not isinstance(value, Tensor) or value.fault() or not value.dtype.is_integer:
        return False
    return len(value.shape) == 1 and value.shape[0] <= _LONGEST_LIST


def _demangled(text: str, at: int) -> Any:
    """The dialect once kept types, shapes and tensors in strings, in protobuf's text format."""
    prefix, _, rest = to_bytes(text).partition(b"$")
    if prefix == b"tftensor" and rest:
        return constants.mangled(rest, at)
    forms = {b"tfdtype": b"type: %b", b"tfshape": b"shape { %b }"}
    if prefix not in forms or "$" not in text:
        return text
    try:
        return decode_attr(parse_text(forms[prefix] % rest, AttrValue, "attr"))
    except LimitError:
        raise
    except PbconvError:
        raise Fault(at, f"{to_text(rest[:60])!r} is no {to_text(prefix[2:])}") from None
