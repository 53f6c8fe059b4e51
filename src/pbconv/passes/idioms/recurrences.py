"""Loops that are only LSTM or GRU cells, recognized as `_Lstm` and `_Gru` over whole sequences.

It assumes a loop without effects that counts through all items of a list that was made from a
tensor. Each variable that is used after it must be a state, a count, an invariant, or a list of a
cell's outputs. The cells have constant weights and the usual activations, with no peepholes,
projections or masks, and their states have a row for each row of an item. They may be stacked.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.graph import FuncRef, Node, Ref
from pbconv.infer.calls import WHILES
from pbconv.kernel.facts import Fact
from pbconv.passes.idioms.cells import Cell, LoopBody
from pbconv.rewrite.builder import Builder, Declined, Value, require
from pbconv.rewrite.editor import Editor, Rule, as_identity, rule
from pbconv.rewrite.passes import Rewriter
from pbconv.schema.functions import Functions

Simplify = Callable[[FuncRef, Sequence[Fact]], Rewriter]
_DEEPEST = 4


def rules(functions: Functions, simplify: Simplify) -> list[Rule]:
    def simplified(ref: FuncRef, args: Sequence[Fact]) -> LoopBody:
        problems = functions.instance(ref).problems
        require(not any(problem.severity == "error" for problem in problems), "it is faulty")
        rewriter = simplify(ref, args)
        body = LoopBody(rewriter.function, rewriter.inferred)
        require(body.is_pure(), "it has effects")
        return body

    @rule(*WHILES)
    def recognize_recurrences(node: Node, editor: Editor) -> Node | None:
        return _Loop(node, editor, simplified).rewritten()

    return [recognize_recurrences, unlist_sequences]


@rule("TensorListStack", "TensorListGather")
def unlist_sequences(node: Node, editor: Editor) -> Node | None:
    """All items of a list, in order, are the tensor that it was made from."""
    listed = editor.producer(node.inputs[0], "TensorListFromTensor")
    if listed is None or listed.attrs["element_dtype"] is not node.attrs["element_dtype"]:
        return None
    sequence = listed.inputs[0]
    if node.op == "TensorListGather" and not _counts_through(node.inputs[1], sequence, editor):
        return None
    return as_identity(node, [sequence])


class _Loop:
    """Raises `Declined` unless the node is such a loop. It changes nothing until `rewritten`."""

    def __init__(self, node: Node, editor: Editor, simplified: Callable[..., LoopBody]) -> None:
        self._node = node
        self._editor = editor
        facts = [editor.fact(Ref(node.name, port)) for port in range(len(node.inputs))]
        self._body = body = simplified(node.attrs["body"], facts)
        self._invariants = {at for at, arg in enumerate(body.args) if body.results[at] == arg}
        self._counters = {at for at in range(len(body.args)) if self._counts(at)}
        self._cells = self._stacked(list(body.cells()))
        self._sequence = self._sequence_of(self._cells[0].x)
        cond = simplified(node.attrs["cond"], facts)
        margins = self._margins(cond, cond.results[0], _DEEPEST)
        require(min(margins) == 0, "it does not take one step for each item")
        self._outputs = {body.results[cell.states[0]]: cell for cell in self._cells}
        states = {at for cell in self._cells for at in cell.states}
        self._check_batch(states)
        others = set(range(len(facts))) - self._invariants - self._counters - states
        used = [at for at in sorted(others) if editor.uses(Ref(node.name, at))]
        self._writes = {at: self._write(at) for at in used}

    def _counts(self, at: int) -> bool:
        body, start = self._body, self._editor.fact(self._node.inputs[at]).value
        if start is None or start.dtype != np.int32 or start.shape != () or start != 0:
            return False
        steps = body.operands(body.results[at], "AddV2")
        return any(old == body.args[at] and body.is_number(step, 1) for old, step in steps)

    def _is_counter(self, body: LoopBody, ref: Ref) -> bool:
        return any(ref == body.args[at] for at in self._counters)

    def _outside(self, body: LoopBody, ref: Ref) -> Ref:
        """The tensor that an invariant is given."""
        require(ref in body.args and body.args.index(ref) in self._invariants, "it may change")
        return self._node.inputs[body.args.index(ref)]

    def _stacked(self, cells: list[Cell]) -> list[Cell]:
        """The cells from the first to the last, if each takes the output of the one before."""
        outputs = [self._body.results[cell.states[0]] for cell in cells]
        stack = [cell for cell in cells if cell.x not in outputs]
        require(len(stack) == 1, "it has no first cell")
        for _ in cells[1:]:
            last = self._body.results[stack[-1].states[0]]
            following = [cell for cell in cells if cell.x == last]
            require(len(following) == 1, "its cells are no stack")
            stack += following
        return stack

    def _sequence_of(self, item: Ref) -> Ref:
        """The tensor whose rows the body reads one by one."""
        editor, read = self._editor, self._body.producer(item, "TensorListGetItem")
        if read is None or not self._is_counter(self._body, read.inputs[1]):
            raise Declined("its input is not a list's next item")
        items = self._outside(self._body, read.inputs[0])
        if listed := editor.producer(items, "TensorListFromTensor"):
            return listed.inputs[0]
        scattered = editor.producer(items, "TensorListScatterIntoExistingList")
        if scattered and _counts_through(scattered.inputs[2], scattered.inputs[1], editor):
            return scattered.inputs[1]
        raise Declined("its list is not made from a tensor")

    def _margins(self, cond: LoopBody, test: Ref, depth: int) -> list[int]:
        """For each bound on a counter, as `_margin` gives it."""
        if (both := cond.producer(test, "LogicalAnd")) and depth:
            return [found for part in both.inputs for found in self._margins(cond, part, depth - 1)]
        less = cond.producer(test, "Less")
        if less is None or not self._is_counter(cond, less.inputs[0]):
            raise Declined("it does not only count")
        bound = cond.inferred[less.inputs[1]].value
        given = self._outside(cond, less.inputs[1]) if bound is None else bound
        return [_margin(given, self._sequence, self._editor)]

    def _check_batch(self, states: set[int]) -> None:
        shape = self._editor.fact(self._sequence).shape
        require(self._cells[0].weights[0].dtype.kind != "c", "it is complex")
        require(shape is None or len(shape) == 3, "its items are no matrices")
        batches = {(self._editor.fact(self._node.inputs[at]).shape or (None,))[0] for at in states}
        batches.add(shape[1] if shape else None)
        require(batches == {1} or 1 not in batches, "a single row may be broadcast")

    def _write(self, at: int) -> tuple[Cell, bool]:
        """For a list that the loop fills: with which cell's outputs, and whether only the last."""
        body, editor = self._body, self._editor
        write = body.producer(body.results[at], "TensorListSetItem")
        empty = editor.producer(self._node.inputs[at], "TensorListReserve")
        if not write or not empty or write.inputs[0] != body.args[at]:
            raise Declined("a variable is neither a state nor a list of outputs")
        (_, index, item), length = write.inputs, empty.inputs[1]
        require(item in self._outputs, "a list is not of outputs")
        is_last = body.is_number(index, 0) and _value(length, editor) == 1
        is_each = self._is_counter(body, index) and _margin(length, self._sequence, editor) == 0
        require(is_last or is_each, "a list has other items too")
        return self._outputs[item], is_last

    def rewritten(self) -> Node:
        node, editor = self._node, self._editor
        x = first = editor.value(self._sequence, node)
        b = first.builder
        given = [Value(b, ref, editor.fact(ref)) for ref in node.inputs]
        values = list(given)
        sequences = {}
        for cell in self._cells:
            states = [given[at] for at in cell.states]
            x, *last = b.op(cell.op, x, *cell.weights, *states, **cell.attrs)
            sequences[cell.states[0]] = x
            for at, state in zip(cell.states, last):
                values[at] = state
        for at in self._counters:
            if editor.uses(Ref(node.name, at)):
                values[at] = b.Shape(first)[0]
        for at, (cell, is_last) in self._writes.items():
            h = cell.states[0]
            items = (
                self._last_item(b, sequences[h], given[h], values[h]) if is_last else sequences[h]
            )
            values[at] = b.TensorListFromTensor(items, [-1, -1])
        return as_identity(node, [value.ref for value in values])

    def _last_item(self, b: Builder, sequence: Value, start: Value, last: Value) -> Value:
        """An item that no step has set reads as zeros."""
        fill = self._editor.producer(start.ref, "Fill")
        initial = self._editor.constant(fill.inputs[1] if fill else start.ref)
        if not sequence.shape[0] and (initial is None or initial.any()):
            last = b.where(b.Shape(sequence)[0] > 0, last, 0)
        return last.expand(0)


def _value(ref: Ref, editor: Editor) -> int | None:
    value = editor.fact(ref).value
    return None if value is None or value.size != 1 else int(value.item())


def _counts_through(indices: Ref, sequence: Ref, editor: Editor) -> bool:
    if (value := editor.constant(indices)) is not None:
        return _length(sequence, 0, editor) == len(value) and np.array_equal(
            value, range(len(value))
        )
    counted = editor.producer(indices, "Range")
    if counted is None or [_value(ref, editor) for ref in counted.inputs[::2]] != [0, 1]:
        return False
    return _margin(counted.inputs[1], sequence, editor) == 0


def _margin(bound: Ref | Array, sequence: Ref, editor: Editor, depth: int = _DEEPEST) -> int:
    """0 if `bound` is the sequence's length, 1 if it is at least that, and -1 if it may be less."""
    length = _length(sequence, 0, editor)
    if not isinstance(bound, Ref):
        return (
            int(np.sign(int(bound) - length)) if isinstance(length, int) and not bound.ndim else -1
        )
    if (value := editor.fact(bound).value) is not None:
        return _margin(value, sequence, editor)
    node = editor.producer(bound, "Minimum", "Maximum", "Max", "StridedSlice", "TensorListLength")
    if node is None or not depth:
        return -1
    if node.op == "TensorListLength":
        listed = editor.producer(node.inputs[0], "TensorListFromTensor")
        return 0 if listed and _length(listed.inputs[0], 0, editor) == length else -1
    if node.op == "StridedSlice":
        measured, axis = editor.producer(node.inputs[0], "Shape"), _value(node.inputs[1], editor)
        masks = [node.attrs[f"{name}_mask"] for name in ("begin", "ellipsis", "new_axis")]
        if not measured or axis is None or node.attrs["shrink_axis_mask"] != 1 or any(masks):
            return -1
        return 0 if _length(measured.inputs[0], axis, editor) == length else -1
    if node.op == "Max":
        is_scalar = editor.fact(node.inputs[0]).shape == ()
        return _margin(node.inputs[0], sequence, editor, depth - 1) if is_scalar else -1
    margins = [_margin(ref, sequence, editor, depth - 1) for ref in node.inputs]
    if node.op == "Minimum":
        return min(margins)
    return 1 if max(margins) >= 0 else -1


def _length(ref: Ref, axis: int, editor: Editor) -> Hashable:
    """The size along an axis, or if it is dynamic, the first tensor and axis that have it."""
    shape = editor.fact(ref).shape
    if shape and -len(shape) <= axis < len(shape):
        axis %= len(shape)
        if shape[axis] is not None:
            return shape[axis]
    while node := editor.producer(
        ref, "Transpose", "ReverseV2", "ReverseSequence", "_Lstm", "_Gru"
    ):
        if node.op == "Transpose":
            order = editor.fact(node.inputs[1]).value
            if order is None or not 0 <= axis < len(order):
                break
            axis = int(order[axis]) % len(order)
        elif node.op in ("_Lstm", "_Gru") and (ref.port or axis not in (0, 1)):
            break
        ref = node.inputs[0]
    return ref, axis
