"""MLIR's types, as far as TensorFlow has them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import DType
from pbconv.base.shapes import Shape
from pbconv.formats.mlir.scanning import Scanner
from pbconv.formats.text.faults import Fault

BUILT_IN = {
    "bool": "i1",
    "bfloat16": "bf16",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
    "float8_e5m2": "f8E5M2",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e4m3fnuz": "f8E4M3FNUZ",
    "float8_e4m3b11fnuz": "f8E4M3B11FNUZ",
    "float8_e5m2fnuz": "f8E5M2FNUZ",
    "float4_e2m1fn": "f4E2M1FN",
}
_PREFIXES = {"float": "f", "int": "i", "uint": "ui"}
_SIZE = re.compile(rb"(\d{1,18}|\?|-1)\s*x")
_LAST_SIZE = re.compile(rb"\d{1,18}(?!\d)|\?|-1")


@dataclass(frozen=True)
class Type:
    """A tensor's type. A bare element type is that of a scalar."""

    element: str
    """As MLIR spells it, without what is in angle brackets."""
    dtype: DType | None = None
    shape: Shape = ()
    is_ref: bool = False
    held: Type | None = None
    """What a resource or a variant holds."""

    def __str__(self) -> str:
        return tensor_type(self.element, self.shape)


@dataclass(frozen=True)
class FunctionType:
    inputs: list[Type]
    results: list[Type]


def element_type(dtype: DType, is_ref: bool = False) -> str:
    if is_ref:
        short = re.sub("^float", "f", dtype.name)
        return f"!tf_type.{'half' if dtype is dtypes.FLOAT16 else short}ref"
    if dtype.name in BUILT_IN:
        return BUILT_IN[dtype.name]
    if prefix := _PREFIXES.get(dtype.kind):
        return prefix + dtype.name.removeprefix(dtype.kind)
    return f"!tf_type.{dtype.name}"


def spelt_sizes(shape: Shape) -> list[str]:
    return ["*"] if shape is None else ["?" if dim is None else str(dim) for dim in shape]


def tensor_type(element: str, shape: Shape) -> str:
    return f"tensor<{'x'.join([*spelt_sizes(shape), element])}>"


def scalar_of(dtype: DType) -> Type:
    return Type(element_type(dtype), dtype)


CONTROL = Type("!tf_executor.control")
TOKEN = Type("!tf_executor.token")
_ELEMENTS = {
    spelling: Type(spelling, dtype, is_ref=is_ref)
    for dtype in dtypes.ALL
    for is_ref in (False, True)
    for spelling in [element_type(dtype, is_ref)]
}
_ELEMENTS |= {f"s{name}": found for name, found in _ELEMENTS.items() if re.match(r"i\d", name)}


def named_element(name: str) -> Type:
    """The dialect's types were once `!tf.`, and it takes any name that starts with "resource"."""
    name = re.sub(r"^!tf\.", "!tf_type.", name).replace(".resource_handle", ".resource")
    return _ELEMENTS.get(name) or Type(name)


def read_sizes(scanner: Scanner, is_alone: bool = False) -> Shape:
    """Each size is followed by an x, but for the last of those that are alone."""
    start = scanner.at
    if scanner.skips(b"*"):
        if not is_alone:
            scanner.need(b"x")
        return None
    sizes = []
    while size := scanner.take(_SIZE):
        sizes.append(size[1])
    if is_alone and (sizes or not scanner.sees(b">")):
        sizes.append(scanner.demand(_LAST_SIZE, "a size")[0])
    if len(sizes) > shapes.MAX_RANK:
        raise Fault(start, f"a tensor has at most {shapes.MAX_RANK} dimensions, not {len(sizes)}")
    return tuple(int(size) if size.isdigit() else None for size in sizes)
