"""Dropping what nothing reads: steps, a branch's outputs, and a loop's variables."""

from __future__ import annotations

from collections.abc import Iterable

from pbconv.exporters.onnx.tape import OnnxGraph, OnnxValue, Step

# A Loop's inputs, and its body's, start with the count and the condition.
# The body's outputs start with the condition.
_LEADING_INPUTS, _LEADING_OUTPUTS = 2, 1


def drop_unread(body: OnnxGraph) -> set[OnnxValue]:
    """Gives all that the body still reads."""
    read, kept = set(body.outputs), []
    for step in reversed(body.steps):
        ports = [port for port, x in enumerate(step.outputs) if x in read]
        if not ports:
            continue
        if step.op == "Loop":
            _narrow_loop(step, ports)
        elif step.op == "If":
            step.outputs = [step.outputs[port] for port in ports]
            for branch in step.bodies():
                branch.outputs = [branch.outputs[port] for port in ports]
        kept.append(step)
        read.update(x for x in step.inputs if x)
        for inner in step.bodies():
            read |= drop_unread(inner)
    body.steps = kept[::-1]
    return read


def _narrow_loop(loop: Step, wanted: list[int]) -> None:
    (body,) = loop.bodies()
    variables, results = body.inputs[_LEADING_INPUTS:], body.outputs[_LEADING_OUTPUTS:]
    ports: list[int] = []
    while ports != wanted:
        ports = wanted
        needed = _needed(body, [body.outputs[0], *(results[port] for port in ports)])
        wanted = sorted({*ports, *(port for port, x in enumerate(variables) if x in needed)})
    carried = [_LEADING_INPUTS + port for port in ports if port < len(variables)]
    places = [*range(_LEADING_INPUTS), *carried]
    loop.inputs = [loop.inputs[place] for place in places]
    body.inputs = [body.inputs[place] for place in places]
    loop.outputs = [loop.outputs[port] for port in ports]
    body.outputs = [body.outputs[0], *(results[port] for port in ports)]


def _needed(body: OnnxGraph, results: Iterable[OnnxValue]) -> set[OnnxValue]:
    read = set(results)
    for step in reversed(body.steps):
        if not read.isdisjoint(step.outputs):
            read.update(step.reads())
    return read
