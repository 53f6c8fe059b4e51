"""A checkpoint under the names by which a graph asks for its tensors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from google.protobuf.message import DecodeError

from pbconv.base import dtypes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, printable
from pbconv.base.phrases import distinct, natural_key
from pbconv.base.shapes import Shape
from pbconv.formats.checkpoint.store import Store
from pbconv.graph.attrs import to_bytes, to_text
from pbconv.proto.checkpoint_pb2 import TrackableObjectGraph

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_AVERAGE = "/ExponentialMovingAverage"
_SLOT, _VALUE = "/.OPTIMIZER_SLOT/", "/.ATTRIBUTES/VARIABLE_VALUE"


class Weights:
    """With `averaged`, a variable that has a moving average is read from that."""

    def __init__(self, store: Store, averaged: bool = False) -> None:
        self.store = store
        self._averaged = averaged

    @cached_property
    def types(self) -> dict[str, tuple[DType, Shape]]:
        """Of each tensor, by key."""
        listing = self.store.listing()
        return {key: (dtype, shape) for key, dtype, shape in listing if key != OBJECT_GRAPH}

    @cached_property
    def objects(self) -> TrackableObjectGraph:
        """Empty, unless the checkpoint is object-based."""
        if (key := to_bytes(OBJECT_GRAPH)) not in self.store:
            return TrackableObjectGraph()
        try:
            return TrackableObjectGraph.FromString(self.store.read(key, dtypes.STRING).item())
        except (DecodeError, ValueError):
            message = f"the object graph of checkpoint {self.store.prefix} is damaged"
            raise PbconvError(printable(message)) from None

    @cached_property
    def averages(self) -> dict[str, str]:
        """The keys of the moving averages, by their variables' keys."""
        averages = {}
        # Of two for one variable, the last and so the shortest name counts.
        for name in sorted((*self.types, *self._keys_by_name), key=len, reverse=True):
            if key := next(filter(None, map(self.key_of, _averaged_by(name))), None):
                averages[key] = self.key_of(name) or name
        return averages

    @cached_property
    def names(self) -> dict[str, str]:
        """What each tensor is called, by its key, in natural order: dense/kernel, say."""
        tensors = (tensor for node in self.objects.nodes for tensor in node.attributes)
        named = {
            tensor.checkpoint_key: tensor.full_name
            for tensor in tensors
            if tensor.full_name and tensor.checkpoint_key.endswith(_VALUE)
        }
        names = distinct(named | {key: key for key in self.types if key not in named})
        return {key: names[key] for key in sorted(self.types, key=lambda k: natural_key(names[k]))}

    def key_of(self, name: str) -> str | None:
        """A key is its own. An object-based checkpoint also knows its variables' names."""
        return name if to_bytes(name) in self.store else self._keys_by_name.get(name)

    def read(self, key: bytes, dtype: DType, shape_and_slice: bytes = b"") -> Array:
        name = self.key_of(to_text(key)) or to_text(key)
        if self._averaged:
            name = self.averages.get(name, name)
        return self.store.read(to_bytes(name), dtype, shape_and_slice)

    @cached_property
    def _keys_by_name(self) -> dict[str, str]:
        """A name that two variables have says nothing."""
        tensors = [tensor for node in self.objects.nodes for tensor in node.attributes]
        counts = Counter(tensor.full_name for tensor in tensors)
        keys = self.types
        return {
            tensor.full_name: tensor.checkpoint_key
            for tensor in tensors
            if tensor.full_name and counts[tensor.full_name] == 1 and tensor.checkpoint_key in keys
        }


def _averaged_by(name: str) -> Iterator[str]:
    """What the variable may be called that `name` is the average of, the likeliest first."""
    if name.endswith(f"/average{_VALUE}") and _SLOT in name:
        yield name.partition(_SLOT)[0] + _VALUE
    elif name.endswith(_AVERAGE) and len(name) < 1000:
        # An average that was made within a variable scope has that scope in front.
        parts = name.removesuffix(_AVERAGE).split("/")
        for start in range(len(parts)):
            yield "/".join(parts[start:])
