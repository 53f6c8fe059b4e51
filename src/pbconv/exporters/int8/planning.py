"""Which layers become int8, and with which grids. Calibrated and learned ranges meet here."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from pbconv.exporters.int8.grids import Grid, is_mask, is_usable, layer_constants
from pbconv.exporters.int8.network import Int8Layer, Kind, Layer, Network, Plan, Tensor

Range = tuple[float, float]

NO_RANGE = "no range is known; give --calibrate"
_NO_KERNEL = "it has no int8 form"
_NOT_FINITE = "its values are infinite, NaN or huge"
_MASK = "its constant is so large, as in a mask, that int8 would lose all else"
_LOSSY = "it would lose much in int8"
_UNEVEN = "its inputs have very different ranges"
_AMONG_FLOATS = "it reads floats"
_BEFORE_FLOATS = "only float ops read it"
_ROUNDED = "a float op needs its constant exactly"

_CLAMPS = ("MAXIMUM", "MINIMUM", "Max", "Min", "Clip")
_MOST_UNEVEN = 16
# Kernels of softmax and sigmoid abort on a much finer input.
_FINEST_FOR_CURVES = 2.0**-20


def plan(network: Network, ranges: Mapping[Tensor, Range], has_int8_ends: bool) -> Plan:
    """With `has_int8_ends`, every layer that can be int8 is, also where that loses accuracy."""
    return _Planner(network, ranges, has_int8_ends).run()


def float_plan(network: Network) -> Plan:
    """For calibrating: only what training has rounded is rounded."""
    grids = {layer: layer.rule.grid for layer in network.layers if layer.rule.kind is Kind.MARK}
    layers = {layer: Int8Layer([grid], grid) for layer, grid in grids.items() if grid}
    return Plan(layers, {layer.outputs[0]: made.output for layer, made in layers.items()})


def _merges(layer: Layer) -> bool:
    """Whether its inputs take the output's grid, and not the other way round."""
    return layer.rule.kind is Kind.MOVING and (len(layer.inputs) > 1 or bool(layer.bound))


class _Planner:
    def __init__(
        self, network: Network, ranges: Mapping[Tensor, Range], has_int8_ends: bool
    ) -> None:
        self._network = network
        self._plan = Plan(has_int8_ends=has_int8_ends)
        self._ranges = dict(ranges)
        for x, values in network.constants.items():
            self._ranges[x] = float(values.min(initial=0)), float(values.max(initial=0))
        self._is_learned = any(layer.rule.kind is Kind.MARK for layer in network.layers)
        self._readers: dict[Tensor, list[Layer]] = defaultdict(list)
        for layer in network.layers:
            for x in layer.inputs if layer.rule.kind is not Kind.READING else ():
                self._readers[x].append(layer)
        self._wishes: dict[Layer, Grid | None] = {}
        """The grid in which a layer must read its inputs, if it has one."""
        self._leading: set[Layer] = set()
        """The products, and the layers whose results go only to products, through int8 ops."""
        self._feeding: set[Layer] = set()
        """The same, through ops that only move values."""
        self._sensitive: set[Layer] = set()
        """Float ops, and what only they read, as a square root reads a variance."""

    def run(self) -> Plan:
        for layer in reversed(self._network.layers):
            self._look_back(layer)
        for x in filter(None, self._network.inputs) if self._plan.has_int8_ends else ():
            if grid := self._grid(x) if self._readers[x] else self._grid(x) or Grid(1.0, 0):
                self._plan.grids[x] = grid
        for layer in self._network.layers:
            found = self._plan.reasons.get(layer) or self._quantized(layer)
            if isinstance(found, str):
                self._plan.reasons[layer] = found
            elif found:
                self._plan.layers[layer] = found
                self._plan.grids |= dict.fromkeys(layer.outputs, found.output)
        return self._plan

    def _look_back(self, layer: Layer) -> None:
        """What follows from the layer itself and from its readers."""
        kind, results = layer.rule.kind, layer.outputs
        readers = [reader for y in results for reader in self._readers[y]]
        is_inner = not any(y in self._network.outputs for y in results)
        leads = is_inner and self._leading.issuperset(readers)
        is_product = kind in (Kind.PRODUCT, Kind.MARK)
        reason = self._objection(layer, leads)
        is_free = not (is_product or self._plan.has_int8_ends or kind is Kind.READING)
        if is_free and not self._sensitive.isdisjoint(readers) and self._has_exact_constant(layer):
            reason = reason or _ROUNDED
        if reason in (_NO_KERNEL, _LOSSY):
            self._sensitive.add(layer)
        elif is_free and is_inner and readers and self._sensitive.issuperset(readers):
            self._sensitive.add(layer)
            # Moving int8 values loses nothing. ONNX Runtime aborts on a float move into a loop.
            reason = reason or (None if kind is Kind.MOVING else _BEFORE_FLOATS)
        if reason:
            self._plan.reasons[layer] = reason
            return
        if is_product or leads:
            self._leading.add(layer)
        if is_product or (leads and kind is Kind.MOVING and self._feeding.issuperset(readers)):
            self._feeding.add(layer)
        if kind is Kind.MARK:
            self._wishes[layer] = layer.rule.grid
        elif kind is Kind.MOVING and len(results) == 1:
            own = self._own(results[0]) if _merges(layer) or self._narrows(layer) else None
            self._wishes[layer] = self._wished(results[0]) or own
        elif (end := layer.rule.flat_beyond) and self._own(layer.inputs[0]):
            low, high = self._ranges[layer.inputs[0]]
            self._wishes[layer] = Grid.covering(max(low, -end), min(high, end))

    def _has_exact_constant(self, layer: Layer) -> bool:
        """Such as the epsilon of `log(maximum(x, epsilon))`, or a table of ids."""
        known = self._network.constants
        constants = [known[x] for x in layer.inputs if x in known]
        if layer.op in _CLAMPS:
            return any(x.any() for x in constants)
        is_table = layer.rule.kind is Kind.MOVING and len(constants) == len(layer.inputs) == 1
        return is_table and bool((constants[0] == constants[0].round()).all())

    def _narrows(self, layer: Layer) -> bool:
        """Whether it leaves out most of its input's range, as a maximum leaves out a mask."""
        x, y = (self._own(side[0]) if side else None for side in (layer.inputs, layer.outputs))
        return bool(x and y and x.scale > _MOST_UNEVEN * y.scale)

    def _objection(self, layer: Layer, leads: bool) -> str | None:
        if layer.rule.kind is Kind.FLOAT:
            return _NO_KERNEL
        if not all(x is None or is_usable(x) for x in (layer.weights, layer.bias)):
            return _NOT_FINITE
        operands = layer.inputs if layer.rule.kind is Kind.RESCALING else ()
        constants = [layer.bias, *map(self._network.constants.get, operands)]
        if any(x is not None and is_mask(x) for x in constants):
            return _MASK
        if self._plan.has_int8_ends:
            return None
        if layer.rule.is_lossy:
            return _LOSSY
        if layer.rule.kind is Kind.MOVING and not leads:  # Such as boxes beside their scores.
            seen = [x for x in layer.inputs if x not in self._network.constants]
            scales = [grid.scale for grid in map(self._own, seen) if grid]
            if scales and max(scales) > _MOST_UNEVEN * min(scales):
                return _UNEVEN
        return None

    def _own(self, x: Tensor) -> Grid | None:
        return Grid.covering(*self._ranges[x]) if x in self._ranges else None

    def _wished(self, x: Tensor) -> Grid | None:
        """A reader's grid that spares requantizing, if the other readers lose at most one bit."""
        wishes = [self._wishes.get(reader) for reader in self._readers[x]]
        wishes += [None] if x in self._network.outputs else []
        if len(set(wishes)) == 1:
            return wishes[0]
        if own := self._own(x):
            low, high = self._ranges[x]
            for grid in filter(None, wishes):
                holds = grid.low - grid.scale <= low and high <= grid.high + grid.scale
                if holds and grid.scale <= 2 * own.scale:
                    return grid
        return None

    def _grid(self, x: Tensor) -> Grid | None:
        if x in self._network.constants:
            return self._own(x)
        return self._plan.grids.get(x) or self._wished(x) or self._own(x)

    def _quantized(self, layer: Layer) -> Int8Layer | str | None:
        """Gives the reason if it stays float."""
        rule, grids = layer.rule, self._plan.grids
        if rule.kind is Kind.READING:
            grid = grids.get(layer.inputs[0])
            return Int8Layer([grid], grid) if grid else None
        if rule.kind is Kind.MARK:
            assert rule.grid
            return Int8Layer([rule.grid], rule.grid)
        if not self._is_worthwhile(layer):
            return _AMONG_FLOATS
        if _merges(layer):
            shared = self._wishes.get(layer) or self._union(layer)
            return Int8Layer([shared] * len(layer.inputs), shared) if shared else self._lack(layer)
        reads_floats = not any(x in grids or x in self._network.constants for x in layer.inputs)
        if rule.kind is Kind.MOVING and reads_floats and (wish := self._wishes.get(layer)):
            return Int8Layer([wish] * len(layer.inputs), wish)  # Whatever other readers wish.
        inputs = [grid for grid in map(self._grid, layer.inputs) if grid]
        if len(inputs) < len(layer.inputs):
            return self._lack(layer)
        if rule.kind in (Kind.MOVING, Kind.AVERAGING):
            return Int8Layer(inputs, inputs[0])
        if rule.grid:
            return Int8Layer([grid.no_finer_than(_FINEST_FOR_CURVES) for grid in inputs], rule.grid)
        if not (output := self._grid(layer.outputs[0]) or self._implied(layer)):
            return self._lack(layer)
        if layer.weights is None:
            return Int8Layer(inputs, output.no_finer_than(rule.finest([x.scale for x in inputs])))
        weights, bias, output = layer_constants(
            layer.weights, layer.axis, layer.bias, inputs[0], output, is_learned=self._is_learned
        )
        return Int8Layer(inputs, output, weights, bias)

    def _is_worthwhile(self, layer: Layer) -> bool:
        """Once values are floats, they stay so until a product. That keeps normalizations exact.

        Only an image is preprocessed in int8, since a table's columns may differ widely in range.
        """
        known = self._plan.grids.keys(), self._network.constants
        floats = [x for x in layer.inputs if not any(x in group for group in known)]
        if not floats or self._plan.has_int8_ends or layer.rule.kind is Kind.PRODUCT:
            return True
        is_image = all(x in self._network.inputs and len(x.shape or ()) == 4 for x in floats)
        return layer in (self._leading if is_image else self._feeding)

    def _union(self, layer: Layer) -> Grid | None:
        grids = [grid for grid in map(self._grid, layer.inputs) if grid]
        if len(grids) < len(layer.inputs) or layer.outputs[0] in self._ranges:
            return None
        if len(set(grids)) == 1:
            return grids[0]
        return Grid.covering(min(grid.low for grid in grids), max(grid.high for grid in grids))

    def _implied(self, layer: Layer) -> Grid | None:
        """Training leaves no range where the op's own bounds give one."""
        x = self._plan.grids.get(layer.inputs[0])
        if layer.outputs[0] in self._ranges:
            return None
        if x and layer.op in ("MEAN", "ReduceMean", "GlobalAveragePool"):
            return x
        if x and layer.op in ("RELU", "RELU6") and layer.bound:
            return Grid.covering(0, min(x.high, layer.bound))
        return Grid.covering(0, layer.bound or math.inf)

    def _lack(self, layer: Layer) -> str:
        is_known = all(x in self._ranges for x in (*layer.inputs, *layer.outputs))
        return _NOT_FINITE if is_known else NO_RANGE
