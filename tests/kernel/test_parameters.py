from __future__ import annotations

import pytest

from pbconv.base.dtypes import Array
from pbconv.base.shapes import Ranked, Shape
from pbconv.kernel import inputs, registry
from pbconv.kernel.inputs import Ints, PartialInts, Vector
from pbconv.kernel.parameters import parameters_of
from pbconv.kernel.rules import same

Axes = Ints


def test_an_annotation_means_its_type_however_it_is_spelled():
    def rule(
        a: Axes,
        b: inputs.Vector,
        c: Vector | None,
        d: list[Shape] | None,
        e: Ranked,
        f: PartialInts,
        g: list[Array],
        h,
        *,
        texts: tuple[bytes, ...],
    ): ...

    found = parameters_of(rule)
    kinds = ["Ints", "Vector", "Vector", "Shape", "Ranked", "PartialInts", "Array", ""]
    assert [parameter.kind for parameter in found.positional] == kinds
    assert [parameter.name for parameter in found.positional if parameter.optional] == ["c", "d"]
    assert found.keywords[0].kind == "bytes"


@pytest.mark.parametrize("annotation", ["Intz", "tuple[int, ...]", "int | float", "Shape", "str"])
def test_an_unknown_annotation_is_refused_at_registration(annotation):
    def kernel(x: Array, axes): ...

    kernel.__annotations__["axes"] = annotation
    with pytest.raises(TypeError, match="kernel of Misspelled cannot take its input axes"):
        registry.op("Misspelled", shape=same)(kernel)
    assert registry.find("Misspelled") is None


def test_a_shape_rule_is_checked_too():
    def rule(x: dict): ...

    with pytest.raises(TypeError, match="shape rule of Misspelled cannot take its input x"):
        registry.op("Misspelled", shape=rule)(lambda x: x)
