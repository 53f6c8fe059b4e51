"""Reading an LSTM or GRU cell from a loop's body, however its products are split or joined."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pbconv.base.dtypes import Array
from pbconv.graph import Function, Node, Ref
from pbconv.infer.forward import Inferred
from pbconv.kernel import registry
from pbconv.kernel.binding import evaluate, is_pure
from pbconv.rewrite.matcher import operand_pairs

_DEEPEST = 8


@dataclass
class Cell:
    """With the weights in the form that `_Lstm` and `_Gru` take."""

    op: str
    x: Ref
    states: list[int]
    """The loop's variables that hold h and, for an LSTM, c."""
    weights: list[Array]
    attrs: dict[str, bool] = field(default_factory=dict)


@dataclass
class _Sum:
    """Each source times its matrix, plus a bias, plus addends that are not understood."""

    matrices: dict[Ref, Array]
    bias: Array
    others: tuple[Ref, ...] = ()

    def __add__(self, other: _Sum) -> _Sum:
        matrices = dict(self.matrices)
        for source, matrix in other.matrices.items():
            matrices[source] = matrices[source] + matrix if source in matrices else matrix
        return _Sum(matrices, self.bias + other.bias, self.others + other.others)

    def __neg__(self) -> _Sum:
        return _Sum({source: -matrix for source, matrix in self.matrices.items()}, -self.bias)

    def at(self, columns: Array) -> _Sum:
        matrices = {source: matrix[:, columns] for source, matrix in self.matrices.items()}
        return _Sum(matrices, self.bias[columns])


class LoopBody:
    """A loop's simplified body or condition."""

    def __init__(self, function: Function, inferred: Inferred) -> None:
        self.args = [Ref(name) for name in function.args]
        self.results = function.results
        self.inferred = inferred
        self._nodes = function.body.nodes

    def is_pure(self) -> bool:
        """Whether it does nothing but compute its results with pbconv's own kernels."""
        return all(
            node.op == "_Arg"
            or (
                node.op not in registry.USER_OPS
                and (op := registry.find(node.op)) is not None
                and is_pure(op, self.inferred.inputs_of(node))
            )
            for node in self._nodes.values()
        )

    def producer(self, ref: Ref, *ops: str) -> Node | None:
        node = self._nodes[ref.node]
        return node if node.op in ops and node.name not in self.inferred.problems else None

    def operands(self, ref: Ref, *ops: str) -> Sequence[tuple[Ref, ...]]:
        """The inputs of the node that makes `ref`, in each order that means the same."""
        node = self.producer(ref, *ops)
        return operand_pairs(node) if node else ()

    def is_number(self, ref: Ref, number: int) -> bool:
        value = self.inferred[ref].value
        return value is not None and value.shape == () and bool(value == number)

    def cells(self) -> Iterator[Cell]:
        for h in range(len(self.args)):
            if self._width(self.args[h]) and (cell := self._lstm(h) or self._gru(h)):
                yield cell

    def _lstm(self, h: int) -> Cell | None:
        """h = o * tanh(c), after c = f * c + i * candidate."""
        for o, squashed in self.operands(self.results[h], "Mul"):
            for (new_c,) in self.operands(squashed, "Tanh"):
                for c in (at for at, result in enumerate(self.results) if result == new_c):
                    for f, i, candidate in self._blends(new_c, self.args[c]):
                        gates = [self._gate(ref, "Sigmoid") for ref in (i, o, f)]
                        gates.append(self._gate(candidate, "Tanh"))
                        if self._width(self.args[c]) == self._width(self.args[h]) and (
                            cell := self._cell("_Lstm", [h, c], gates)
                        ):
                            return cell
        return None

    def _gru(self, h: int) -> Cell | None:
        """h = z * h + (1 - z) * candidate, in which the reset gate scales h or its product."""
        state = self.args[h]
        for z, rest, squashed in self._blends(self.results[h], state):
            candidate = self._gate(squashed, "Tanh")
            if candidate is None or len(candidate.others) > 1:
                continue
            if self._complement(rest) == z:
                update = self._gate(z, "Sigmoid")
            elif self._complement(z) == rest and (opposite := self._gate(rest, "Sigmoid")):
                update = None if opposite.others else -opposite
            else:
                continue
            for source in candidate.others or candidate.matrices:
                for r, scaled in self.operands(source, "Mul"):
                    recalled = self._recalled(candidate, source, scaled, state)
                    given = {k: v for k, v in candidate.matrices.items() if k != source}
                    if recalled is None or state in given:
                        continue
                    last = _Sum(given | recalled.matrices, candidate.bias)
                    gates = [update, self._gate(r, "Sigmoid"), last]
                    if cell := self._cell("_Gru", [h], gates, recalled.bias):
                        cell.attrs["linear_before_reset"] = bool(candidate.others)
                        return cell
        return None

    def _recalled(self, candidate: _Sum, source: Ref, scaled: Ref, state: Ref) -> _Sum | None:
        """The part of a GRU's candidate that comes from its state, without the reset gate."""
        if candidate.others:
            found = self._sum(scaled)
            return found if list(found.matrices) == [state] and not found.others else None
        if self._unmasked(scaled) != state:
            return None
        return _Sum({state: candidate.matrices[source]}, np.zeros_like(candidate.bias))

    def _blends(self, ref: Ref, old: Ref) -> Iterator[tuple[Ref, Ref, Ref]]:
        """Each (a, b, c) for which `ref` is a * old + b * c."""
        for kept, added in self.operands(ref, "AddV2"):
            for a, state in self.operands(kept, "Mul"):
                if self._unmasked(state) == old:
                    yield from ((a, b, c) for b, c in self.operands(added, "Mul"))

    def _complement(self, ref: Ref) -> Ref | None:
        node = self.producer(ref, "Sub")
        return node.inputs[1] if node and self.is_number(node.inputs[0], 1) else None

    def _cell(
        self, op: str, states: list[int], gates: list[_Sum | None], last_bias: Array | None = None
    ) -> Cell | None:
        """If each gate is as wide as h, and a function of just h and one other tensor."""
        h = self.args[states[0]]
        sums = [gate for gate in gates if gate and not gate.others]
        inputs = {source for gate in sums for source in gate.matrices} - {h}
        if len(sums) < len(gates) or len(inputs) != 1:
            return None
        (x,) = inputs
        state_bias = np.zeros((len(sums), self._width(h)))
        biases = [gate.bias for gate in sums] + ([] if last_bias is None else [last_bias])
        if any(len(bias) != self._width(h) for bias in biases):
            return None
        if any(len(gate.matrices) != 2 for gate in sums):
            return None
        if last_bias is not None:
            state_bias[-1] = last_bias
        w, r = (np.concatenate([gate.matrices[source].T for gate in sums]) for source in (x, h))
        b = np.concatenate([*(gate.bias for gate in sums), *state_bias]).astype(w.dtype)
        return Cell(op, x, states, [w, r, b])

    def _gate(self, ref: Ref, activation: str) -> _Sum | None:
        """What the activation is applied to, which may be before or after the gates are split."""
        whole, columns = self._part(ref) or (ref, None)
        node = self.producer(whole, activation)
        if node is None:
            return None
        found = self._sum(node.inputs[0])
        if columns is None:
            return found
        return None if found.others else found.at(columns)

    def _sum(self, ref: Ref, depth: int = _DEEPEST) -> _Sum:
        zeros = np.zeros(self._width(ref))
        node = self.producer(ref, "BiasAdd", "AddV2")
        if node and depth and len(zeros):
            first, second = (self._addend(given, zeros, depth - 1) for given in node.inputs)
            return first + second
        if (part := self._part(ref)) and depth:
            whole = self._sum(part[0], depth - 1)
            if not whole.others:
                return whole.at(part[1])
        matrices = self._matrices(ref)
        return _Sum(matrices, zeros) if matrices else _Sum({}, zeros, (ref,))

    def _addend(self, ref: Ref, zeros: Array, depth: int) -> _Sum:
        constant = self.inferred[ref].constant
        if constant and constant.shape in ((), zeros.shape, (1, *zeros.shape)):
            return _Sum({}, zeros + constant.array().reshape(-1))
        return self._sum(ref, depth) if self._width(ref) == len(zeros) else _Sum({}, zeros, (ref,))

    def _matrices(self, ref: Ref) -> dict[Ref, Array] | None:
        """For a product with constant weights, the rows that each part of its input meets."""
        node = self.producer(ref, "MatMul")
        constant = self.inferred[node.inputs[1]].constant if node else None
        if node is None or constant is None or node.attrs["transpose_a"]:
            return None
        weights = constant.array().T if node.attrs["transpose_b"] else constant.array()
        joined = self.producer(node.inputs[0], "ConcatV2")
        if joined is None or not self._is_last_axis(joined.inputs[-1]):
            return {self._unmasked(node.inputs[0]): weights}
        parts = [self._unmasked(part) for part in joined.inputs[:-1]]
        widths = list(map(self._width, parts))
        if widths.count(0) > 1 or len(set(parts)) < len(parts):
            return None
        ends = np.cumsum([width or len(weights) - sum(widths) for width in widths])
        return dict(zip(parts, np.split(weights, ends[:-1])))

    def _part(self, ref: Ref) -> tuple[Ref, Array] | None:
        """The matrix of which `ref` is some columns, and those."""
        node = self.producer(ref, "Split", "SplitV", "StridedSlice")
        if node is None:
            return None
        place = 1 if node.op == "Split" else 0
        width = self._width(node.inputs[place])
        facts = [self.inferred[given] for given in node.inputs]
        values = [fact.value for at, fact in enumerate(facts) if at != place]
        settings = [value for value in values if value is not None]
        if not width or len(settings) < len(values) or not self._keeps_rows(node, settings):
            return None
        settings.insert(place, np.arange(width)[None])
        op, numbering = (
            registry.find(node.op),
            node.replace(dtypes=(None,) * len(node.dtypes or ())),
        )
        assert op
        return node.inputs[place], evaluate(op, numbering, facts, settings)[ref.port][0]

    def _keeps_rows(self, node: Node, settings: list[Array]) -> bool:
        if node.op != "StridedSlice":
            return self._is_last_axis(node.inputs[0 if node.op == "Split" else 2])
        attrs, strides = node.attrs, settings[2]
        if attrs["shrink_axis_mask"] or attrs["new_axis_mask"] or len(strides) != 2:
            return False
        is_whole = attrs["begin_mask"] & attrs["end_mask"] & 1 and strides[0] == 1
        return bool(attrs["ellipsis_mask"] == 1 or (is_whole and not attrs["ellipsis_mask"]))

    def _is_last_axis(self, ref: Ref) -> bool:
        return self.is_number(ref, 1) or self.is_number(ref, -1)

    def _width(self, ref: Ref) -> int:
        """A matrix's number of columns, or 0 if it is not known."""
        shape = self.inferred[ref].shape
        return shape[1] or 0 if shape and len(shape) == 2 else 0

    def _unmasked(self, ref: Ref) -> Ref:
        """Outside training, the masks of Keras's dropouts are ones."""
        for x, mask in self.operands(ref, "Mul"):
            measured = self.operands(mask, "OnesLike")
            for size, value in self.operands(mask, "Fill"):
                measured = self.operands(size, "Shape") if self.is_number(value, 1) else ()
            ones = self.inferred[mask].value
            if (x,) in measured or (
                ones is not None and ones.shape == self.inferred[x].shape and (ones == 1).all()
            ):
                return x
        return ref
