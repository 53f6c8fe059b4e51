"""What a loaded model remembers between runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pbconv.dtypes import Array, DType
from pbconv.errors import PbconvError
from pbconv.graph.attrs import FuncRef, read_only
from pbconv.ops.facts import Fact
from pbconv.ops.handles import Handle, Kind


class Variable(Handle):
    """Its value is read-only and replaced whole, so what was read from it never changes."""

    def __init__(self, name: str, dtype: DType, state: State) -> None:
        self.name = name
        self.dtype = dtype
        self.value: Array | None = None
        self.is_settled = True
        """It has been given at most one value, so a plan may treat that as a constant."""
        self._state = state

    def read(self) -> Array:
        if self.value is None:
            raise PbconvError(
                f"variable {self.name} has no value: the graph is not frozen. Give its checkpoint "
                "(--checkpoint), or use the SavedModel or the frozen graph"
            )
        return self.value

    def write(self, value: Array) -> None:
        """Take over `value`, which nothing else may go on to change."""
        if self.value is not None and self.is_settled:
            self.is_settled = False
            self._state.epoch += 1
        self.value = read_only(value)

    def dereference(self) -> Array:
        return self.read()

    def content(self) -> Fact:
        return Fact(self.dtype)


class State:
    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed
        self.resources: dict[tuple[type, Hashable], Handle] = {}
        self.epoch = 0
        """Changes when a value that plans may have treated as a constant does."""
        self.lock = threading.RLock()
        """Held by a kernel that reads, changes and writes a resource."""

        self.call: Callable[[FuncRef, Sequence[Array]], list[Array]]
        """Runs a library function. The session sets it."""

    def resource(self, key: Hashable, kind: type[Kind], create: Callable[[], Kind]) -> Kind:
        """The resource of that kind under `key`, made on first use."""
        with self.lock:
            found = self.resources.get((kind, key))
            if not isinstance(found, kind):
                found = self.resources[kind, key] = create()
            return found

    def variable(self, node_name: str, container: str, shared_name: str, dtype: DType) -> Variable:
        name = shared_name or node_name
        found = self.resource((container, name), Variable, lambda: Variable(name, dtype, self))
        if found.dtype is not dtype:
            raise PbconvError(f"variable {name} is {found.dtype}, but this node says {dtype}")
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("lock", "call")}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, lock=threading.RLock())
