"""Calling a kernel for a node.

A kernel takes the op's inputs by position, a list for each list input, and attrs by keyword.
By keyword it may also ask for its `node`, its `window`, the model's `state`, and `apply`.
An input annotated `int`, `float`, `bool`, `bytes`, `Ints`, `Vector` or a `Handle` class is checked
and converted, once if it is constant; others come as arrays, which the kernel must not write to.
It returns one value, or a flat sequence of all outputs, and each is converted to its TensorFlow
dtype. The op's rule has always accepted the inputs first, so the kernel checks only values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, at_node
from pbconv.graph import Node
from pbconv.kernel import inputs, registry
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import Handle, unbox
from pbconv.kernel.parameters import Apply, Parameter, keyword_values, parameters_of
from pbconv.kernel.registry import Kernel, Op
from pbconv.kernel.state import State
from pbconv.schema import opdefs

Convert = Callable[[Array], Any]


def bind(
    op: Op, node: Node, facts: Sequence[Fact], state: State | None, apply: Apply | None = None
) -> Kernel:
    """The kernel as a function of the node's flat inputs."""
    op_def = opdefs.get(node.op)
    parameters = parameters_of(op.kernel)
    keywords = keyword_values(parameters, node, state, apply)
    kernel = partial(op.kernel, **keywords) if keywords else op.kernel
    places: Sequence[Any] = range(len(facts))
    if op_def.takes_lists:
        places = opdefs.group(op_def.inputs, node.attrs, places)

    fixed: list[Any] = [None] * len(places)
    getters: dict[int, Callable[[Sequence[Array]], Any]] = {}
    converters: dict[int, Convert] = {}
    for position, (parameter, place) in enumerate(zip(parameters.for_inputs(len(places)), places)):
        if isinstance(place, list):
            each = [_converter(op, parameter, facts[index]) for index in place]
            getters[position] = _list_getter(place, each)
            if len(places) == 1 and not any(each):
                return lambda *flat: kernel(list(flat))
            continue
        convert = _converter(op, parameter, facts[place])
        getters[position] = _getter(place, convert)
        if convert is None:
            continue
        converters[position] = convert
        if (value := facts[place].value) is not None:
            with suppress(PbconvError):  # It is raised again if the node ever runs.
                fixed[position] = convert(value)
                del getters[position]

    if not op_def.takes_lists and len(getters.keys() | converters.keys()) == len(places):
        if not converters:
            return kernel
        if direct := _direct(kernel, fixed, list(getters), converters):
            return direct

    def call(*flat: Array) -> Any:
        arguments = fixed.copy()
        for position, get in getters.items():
            arguments[position] = get(flat)
        return kernel(*arguments)

    return call


def _direct(
    kernel: Kernel, fixed: list[Any], varying: list[int], converters: dict[int, Convert]
) -> Kernel | None:
    """The usual forms of a call, without a loop: small ops take less time than one does."""
    if 0 in converters:
        return None
    if varying == [0]:
        constants = fixed[1:]
        return lambda first, *_: kernel(first, *constants)
    if varying != [0, 1]:
        return None
    constants = fixed[2:]
    if convert := converters.get(1):
        return lambda first, second, *_: kernel(first, convert(second), *constants)
    return lambda first, second, *_: kernel(first, second, *constants)


def evaluate(op: Op, node: Node, facts: Sequence[Fact], values: Sequence[Array]) -> list[Array]:
    """Run a stateless node once, outside any plan. It fails as a run would: by a PbconvError."""
    kernel = bind(op, node, facts, None)
    gives_one = opdefs.get(node.op).gives_one
    try:
        with np.errstate(all="ignore"):
            result = kernel(*values)
            results = [result] if gives_one else result or ()
            return [
                np.asarray(item, dtype.numpy if dtype else None)
                for item, dtype in zip(results, node.dtypes or (), strict=True)
            ]
    except Exception as error:
        raise at_node(node.name, node.op, error) from error


def is_pure(op: Op, facts: Sequence[Fact]) -> bool:
    """Whether the same inputs always give the same outputs, and nothing else happens."""
    if op.reads_variable:
        return facts[0].constant is not None
    for fact in facts:
        if fact.is_ref:
            return False
    return _is_stateless(op)


def is_anonymous(op_name: str) -> bool:
    """Whether nodes of this op with the same attrs and inputs can share a kernel and its facts."""
    op = registry.find(op_name)
    return op is not None and not _asks_for_node(op)


@cache
def _asks_for_node(op: Op) -> bool:
    keywords = parameters_of(op.kernel).keywords + parameters_of(op.rule).keywords
    return any(keyword.name == "node" for keyword in keywords)


@cache
def _is_stateless(op: Op) -> bool:
    op_def = opdefs.get(op.name)
    keywords = {keyword.name for keyword in parameters_of(op.kernel).keywords}
    return not (
        op_def.stateful or op_def.is_open or op.writes_variable or keywords & {"state", "apply"}
    )


def _converter(op: Op, parameter: Parameter, fact: Fact) -> Convert | None:
    if parameter.kind in inputs.HOST_VALUES:
        return inputs.converter(parameter.kind, parameter.name)
    if kind := Handle.classes.get(parameter.kind):
        return lambda value: unbox(value, kind)
    if op.widen and fact.dtype and fact.dtype.is_narrow_float:
        return lambda value: value.astype(np.float32)
    return None


def _getter(index: int, convert: Convert | None) -> Callable[[Sequence[Array]], Any]:
    return itemgetter(index) if convert is None else lambda flat: convert(flat[index])


def _list_getter(
    indices: list[int], converters: list[Convert | None]
) -> Callable[[Sequence[Array]], list[Any]]:
    if not any(converters):
        span = slice(indices[0], indices[-1] + 1) if indices else slice(0)
        return lambda flat: list(flat[span])
    getters = list(map(_getter, indices, converters))
    return lambda flat: [get(flat) for get in getters]
