"""Calling a decomposition or a lowering for a node.

Each takes inputs by position and attrs by keyword, as a kernel does, and may also ask for
`window`, `node` and `results`, the facts of the outputs. An input annotated `int`, `float`,
`bool`, `bytes`, `Ints`, `Vector` or `Array` must be a constant, and comes as its value. With
`| None`, it comes as None if it is no constant. Trailing inputs may be left out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from pbconv.graph import Node
from pbconv.kernel import inputs
from pbconv.kernel.facts import Fact
from pbconv.kernel.parameters import Parameter, keyword_values, parameters_of
from pbconv.rewrite.builder import Declined
from pbconv.schema import opdefs

_NOT_ATTRS = frozenset({"window", "node", "results", "bodies"})


def check_signature(function: object, ops: Sequence[str]) -> None:
    """Refuse a misspelt op, and a keyword parameter that no attr would ever fill."""
    user = getattr(function, "__name__", repr(function))
    opdefs.check_names(ops, user)
    if not isinstance(function, FunctionType) or not ops:
        return
    code, defaults = function.__code__, function.__kwdefaults__ or {}  # Quicker than `inspect`.
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    for name in set(keywords) - _NOT_ATTRS:
        lacking = [op for op in ops if name not in opdefs.get(op).attrs]
        # With a default, it may be an attr of another op that shares the function.
        is_shared = name in defaults and (len(lacking) < len(ops) or opdefs.is_attr(name))
        if lacking and not is_shared:
            raise LookupError(f"{user} takes the attr {name!r}, which {lacking[0]} does not have")


def arguments_for(
    function: Callable[..., Any],
    node: Node,
    facts: Sequence[Fact],
    results: Sequence[Fact],
    tensor: Callable[[int], Any],
    leading: int = 1,
) -> tuple[list[Any], dict[str, Any]]:
    """What follows the `leading` parameters. `tensor` gives an input by its flat position."""
    parameters = parameters_of(function)
    places = opdefs.group(opdefs.get(node.op).inputs, node.attrs, range(len(facts)))

    def argument(parameter: Parameter, place: Any) -> Any:
        if isinstance(place, list):
            return [argument(parameter, item) for item in place]
        if parameter.kind == "Fact":
            return facts[place]
        if parameter.kind != "Array" and parameter.kind not in inputs.HOST_VALUES:
            return tensor(place)
        if (constant := facts[place].constant) is None:
            if parameter.optional:
                return None
            raise Declined(f"its input {parameter.name} must be a constant")
        if parameter.kind == "Array":
            return constant.array()
        return inputs.converter(parameter.kind, parameter.name)(constant.array())

    wanted = parameters.for_inputs(leading + len(places))[leading:]
    keywords = keyword_values(parameters, node, None)
    if any(keyword.name == "results" for keyword in parameters.keywords):
        keywords["results"] = results
    return list(map(argument, wanted, places)), keywords


def as_outputs(returned: Any) -> list[Any]:
    """What a decomposition or a lowering returned, with one item for each output."""
    if returned is None:
        return []
    return list(returned) if isinstance(returned, list | tuple) else [returned]
