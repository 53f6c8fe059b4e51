"""If, Case and While. A body reads what it does not change from the graph around it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pbconv.base import dtypes
from pbconv.base.shapes import Shape
from pbconv.exporters.onnx import flow, sizes, tensors
from pbconv.exporters.onnx.sequences import CARRIED_SHAPES, List, Writes
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.program import Body, lower
from pbconv.graph import Ref
from pbconv.rewrite.builder import require


@ONNX.lowering("ToBool")
def truth(out: Tape, x: OnnxValue) -> OnnxValue:
    if x.rank:
        return sizes.as_scalar(sizes.count(x) > 0)
    if x.dtype is dtypes.BOOL:
        return x
    return ~x.equals(out.array(b"" if x.dtype is dtypes.STRING else 0, x.dtype))


def _flattened(values: Sequence[Any]) -> list[OnnxValue]:
    require(all(isinstance(x, OnnxValue | List) for x in values), "a table cannot leave a branch")
    return [part for x in values for part in (x.carried() if isinstance(x, List) else [x])]


def _restored(parts: Sequence[OnnxValue], like: Sequence[Any]) -> list[Any]:
    rest: Iterator[OnnxValue] = iter(parts)
    return [x.holding(next(rest), next(rest)) if isinstance(x, List) else next(rest) for x in like]


def _either(out: Tape, condition: OnnxValue, then: Any, otherwise: Any) -> list[Any]:
    """As `flow.branch`, where a result may be a list."""
    results: list[list[Any]] = []

    def written(write: Any) -> list[OnnxValue]:
        results.append(write())
        return _flattened(results[-1])

    parts = flow.branch(condition, lambda: written(then), lambda: written(otherwise))
    # A declared shape is kept if both branches have the same one, which is then from outside.
    like = [
        replace(x, declared=None) if isinstance(x, List) and x.declared is not y.declared else x
        for x, y in zip(results[0], results[-1])
    ]
    return _restored(parts, like)


@ONNX.lowering("If", "StatelessIf")
def choose(out: Tape, condition: OnnxValue, args: list[Any], *, bodies: list[Body]) -> list[Any]:
    otherwise, then = (partial(lower, ONNX, out, body, args) for body in bodies)
    return _either(out, truth(out, condition), then, otherwise)


@ONNX.lowering("Case", "StatelessCase")
def case(out: Tape, index: OnnxValue, args: list[Any], *, bodies: list[Body]) -> list[Any]:
    return _from_branch(0, out, sizes.as_scalar(index), args, bodies)


def _from_branch(
    at: int, out: Tape, index: OnnxValue, args: list[Any], bodies: list[Body]
) -> list[Any]:
    this = partial(lower, ONNX, out, bodies[at], args)
    if at == len(bodies) - 1:
        return this()
    later = partial(_from_branch, at + 1, out, index, args, bodies)
    return _either(out, index.equals(at), this, later)


def _origin(body: Body, ref: Ref) -> Ref:
    nodes = body.function.body.nodes
    while nodes[ref.node].op in ("Identity", "IdentityN"):
        ref = nodes[ref.node].inputs[ref.port]
    return ref


def _one_write(before: Any, after: Any) -> Writes | None:
    """What a turn has set, if it sets one item of this list."""
    writes = after.writes if isinstance(after, List) else None
    if writes is None or writes.before is not before or writes.items.shape is None:
        return None
    return writes if writes.indices.shape == () else None


def _is_single(x: Any) -> bool:
    return isinstance(x, List) and x.is_blank and x.length is x.length.tape.ints([1])


@ONNX.lowering("While", "StatelessWhile")
def repeat(out: Tape, initial: list[Any], *, bodies: list[Body]) -> list[Any]:
    condition, body = bodies
    ends = zip(body.function.args, body.function.results)
    changing = [at for at, (arg, ref) in enumerate(ends) if _origin(body, ref) != Ref(arg)]
    first = [initial[at] for at in changing]
    # A list of one item, as Keras has for the last output, is also carried as that item.
    single = [at for at in changing if _is_single(initial[at])]
    collected: dict[int, Shape] = {}

    def with_changed(parts: Sequence[OnnxValue]) -> list[Any]:
        changed = dict(zip(changing, _restored(parts, first)))
        return [changed.get(at, x) for at, x in enumerate(initial)]

    def goes_on(variables: list[Any]) -> OnnxValue:
        with out.nested():
            return truth(out, lower(ONNX, out, condition, variables)[0])

    def turn(_: OnnxValue, *parts: OnnxValue) -> list[OnnxValue]:
        before = with_changed(parts)
        after = lower(ONNX, out, body, before)
        results = [goes_on(after), *_flattened([after[at] for at in changing])]
        found = {at: _one_write(before[at], after[at]) for at in changing}
        for at, unchanged in zip(single, parts[len(parts) - len(single) :]):
            results.append(writes.items if (writes := found[at]) else unchanged)
        for at, writes in found.items():
            if writes and (at in single or writes.indices.array is None):
                collected[at] = writes.items.shape
                results += [writes.indices] if at in single else [writes.indices, writes.items]
        return results

    kept: list[Shape] = []
    for at in changing:
        kept += CARRIED_SHAPES if isinstance(initial[at], List) else [body.args[at].shape]
    going = goes_on(initial)
    stand_ins = [tensors.filled(out, [], initial[at].dtype) for at in single]
    kept += [None for _ in single]
    made = flow.loop(out, [*_flattened(first), *stand_ins], turn, going=going, carried_shapes=kept)
    last_items = dict(zip(single, made[len(kept) - len(single) :]))
    final, stacked = with_changed(made), iter(made[len(kept) :])
    # Such a list is also there as stacked outputs. Polishing drops whichever form is not read.
    for at, shape in collected.items():
        indices = next(stacked)
        if at in single:
            last_items[at].shape = shape
            indices, items = tensors.part(indices, 0, 0, 1), tensors.unsqueezed(last_items[at], [0])
        else:
            items = next(stacked)
        writes = Writes(initial[at], indices, items)
        final[at] = replace(final[at], length=initial[at].length, writes=writes)
    return final
