"""What a loaded model remembers between runs."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Protocol

from pbconv.base import shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.graph.attrs import Tensor, read_only
from pbconv.graph.nodes import Node
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import Handle, Kind

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""TensorFlow's `shared_name` for a resource that is new each time its node runs."""
CHECKPOINT_PREFIX = b"<checkpoint>"
"""What a restore op is given for a path. It can read the model's checkpoint and no other."""

_NOT_FROZEN = (
    "the graph is not frozen. Give its checkpoint (--checkpoint), "
    "or use the SavedModel or the frozen graph"
)


class Checkpoint(Protocol):
    def read(self, key: bytes, dtype: DType, shape_and_slice: bytes = b"") -> Array: ...


class Assets(Protocol):
    def read(self, path: bytes) -> bytes: ...


class Variable(Handle):
    """Its value is read-only and replaced whole, so what was read from it never changes."""

    def __init__(self, name: str, dtype: DType, shape: Shape, state: State) -> None:
        self.name = name
        self.dtype = dtype
        self.shape = shape
        """As declared. Inference relies on it, so every value must fit it."""
        self.held: Array | Tensor | None = None
        """The value, or a form that the runtime multiplies by sooner."""
        self.is_settled = True
        """No run has replaced its value, so a plan may treat that as a constant."""
        self._state = weakref.ref(state)  # A cycle would keep a dropped model's values.

    @property
    def state(self) -> State:
        state = self._state()
        assert state, "a variable has outlived its model"
        return state

    @property
    def value(self) -> Array | None:
        held = self.held
        return held.array() if isinstance(held, Tensor) else held

    def read(self) -> Array:
        if (value := self.value) is None:
            cause = self.state.missing_checkpoint or self.state.unrestored or _NOT_FROZEN
            raise PbconvError(f"variable {self.name} has no value: {cause}")
        return value

    def write(self, value: Array) -> None:
        """Take over `value`, which nothing else may go on to change."""
        if not shapes.compatible(value.shape, self.shape):
            raise PbconvError(
                f"variable {self.name} is declared with shape {shapes.show(self.shape)}, "
                f"but is given a value of shape {shapes.show(value.shape)}"
            )
        with self.state.lock:
            if self.held is not None and self.is_settled and not self.state.is_loading:
                self.is_settled = False
                self.state.epoch += 1
            self.held = read_only(value)

    def swap(self, held: Array, equal: Array | Tensor) -> None:
        """Hold the same values in another form, unless a run has replaced them meanwhile."""
        with self.state.lock:
            if self.held is held:
                self.held = equal if isinstance(equal, Tensor) else read_only(equal)

    def clear(self) -> None:
        with self.state.lock:
            if self.is_settled:
                self.is_settled = False
                self.state.epoch += 1
            self.held = None

    def dereference(self) -> Array:
        return self.read()

    def content(self) -> Fact:
        return Fact(self.dtype, self.shape)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_state": self.state}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _state=weakref.ref(attributes["_state"]))
        if (value := self.value) is not None:
            self.held = read_only(value)


def resource_key(node: Node) -> tuple[str, str]:
    """Nodes with the same key stand for the same variable or table."""
    return node.attrs.get("container", ""), node.attrs.get("shared_name") or node.name


class State:
    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed
        self.resources: dict[tuple[type, Hashable], Handle] = {}
        self.epoch = 0
        """Changes when a value that plans may have treated as a constant does."""
        self.lock = threading.RLock()
        """Held by a kernel that reads, changes and writes a resource."""
        self.is_loading = False
        self.checkpoint: Checkpoint | None = None
        """Set only while the variables are being restored."""
        self.assets: Assets | None = None
        self.missing_checkpoint = ""
        """Why the model's saved values were not restored, if it should have some."""
        self.unrestored = ""
        """Why a variable has no value though there is a checkpoint."""
        self.unusable: dict[Hashable, str] = {}
        """By key, the resources that loading could not set up, and why."""

    def resource(self, key: Hashable, kind: type[Kind], create: Callable[[], Kind]) -> Kind:
        """The resource of that kind under `key`, made on first use."""
        with self.lock:
            found = self.resources.get((kind, key))
            if not isinstance(found, kind):
                found = self.resources[kind, key] = create()
            return found

    def resource_of(self, node: Node, kind: type[Kind], create: Callable[[], Kind]) -> Kind:
        """The variable or table that `node` stands for."""
        key = resource_key(node)
        if key[1] == ANONYMOUS or "shared_name" not in node.attrs:
            return create()
        if key in self.unusable:
            raise UnsupportedError(f"{key[1]} was not set up: {self.unusable[key]}")
        return self.resource(key, kind, create)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, lock=threading.RLock())
