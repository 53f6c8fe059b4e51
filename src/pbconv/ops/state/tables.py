"""Lookup tables."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from itertools import repeat
from typing import Any

import numpy as np

from pbconv.base import dtypes, limits, shapes
from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import PbconvError, UnsupportedError
from pbconv.base.shapes import Shape
from pbconv.graph import Node
from pbconv.graph.attrs import to_text
from pbconv.kernel.facts import Fact
from pbconv.kernel.handles import Handle
from pbconv.kernel.registry import op
from pbconv.kernel.rules import scalar
from pbconv.kernel.state import State, resource_key
from pbconv.schema.op_sets import MUTABLE_TABLES

_NAMING = ("container", "shared_name", "use_node_name_sharing")
_WHOLE_LINE, _LINE_NUMBER = -2, -1
_INTEGER = re.compile(rb"\s*[-+]?\d{1,20}\s*")


class Table(Handle):
    """A fixed table is filled once. A mutable one starts empty."""

    def __init__(
        self, node: Node, value_shape: Shape = (), reserved: tuple[Array, ...] = ()
    ) -> None:
        if not shapes.is_static(value_shape):
            raise PbconvError(f"value_shape must be fully known, but is {shapes.show(value_shape)}")
        self.name = resource_key(node)[1]
        self.key_dtype: DType = node.attrs["key_dtype"]
        self.value_dtype: DType = node.attrs["value_dtype"]
        if "handle" in (self.key_dtype.kind, self.value_dtype.kind):
            raise UnsupportedError("pbconv has no tables of resources or variants")
        self.key_shape = reserved[0].shape if reserved else ()
        self.value_shape = value_shape
        self.reserved = [key for array in reserved for key in self.keys_in(array)]
        """The keys with which a dense table marks its empty and deleted buckets."""
        self.is_mutable = node.op in MUTABLE_TABLES
        self.is_ready = self.is_mutable
        self.entries: dict[Hashable, Any] = {}

    def content(self) -> Fact | None:
        return None if self.key_shape else Fact(self.value_dtype, self.value_shape)

    def check_types(self, node: Node) -> None:
        for names, dtype, what in (
            (("Tin", "Tkey", "Tkeys"), self.key_dtype, "keys"),
            (("Tout", "Tval", "Tvalues"), self.value_dtype, "values"),
        ):
            for name in node.attrs.keys() & names:
                if node.attrs[name] is not dtype:
                    given = node.attrs[name]
                    raise PbconvError(f"the table's {what} are {dtype}, but attr {name} is {given}")

    def check_ready(self) -> None:
        if not self.is_ready:
            raise PbconvError(
                f"table {self.name} is not initialized; run its initializer first "
                "(often the node init_all_tables), or use the SavedModel"
            )

    def check_mutable(self) -> None:
        if not self.is_mutable:
            raise PbconvError(f"table {self.name} is fixed; only a mutable table can be changed")

    def batch_of(self, keys: Array) -> tuple[int, ...]:
        """The shape of `keys`, less that of one key."""
        rank = keys.ndim - len(self.key_shape)
        if rank < 0 or keys.shape[rank:] != self.key_shape:
            wanted, found = shapes.show(self.key_shape), shapes.show(keys.shape)
            raise PbconvError(f"the shape of the keys must end in {wanted}, but is {found}")
        return keys.shape[:rank]

    def keys_in(self, keys: Array) -> list[Hashable]:
        self.batch_of(keys)
        rows: list[Any] = keys.reshape(-1, *self.key_shape).tolist()
        return list(map(tuple, rows)) if self.key_shape else rows

    def usable_keys_in(self, keys: Array) -> list[Hashable]:
        found = self.keys_in(keys)
        if any(key in found for key in self.reserved):
            raise PbconvError("the table's empty_key and deleted_key cannot be used as keys")
        return found

    def values_in(self, values: Array, keys: Array) -> list[Any]:
        batch = self.batch_of(keys)
        wanted = batch + self.value_shape
        if values.shape != wanted:
            found = shapes.show(values.shape)
            raise PbconvError(f"values must have shape {shapes.show(wanted)}, but has {found}")
        rows: list[Any] = values.reshape(shapes.size(batch), *self.value_shape).tolist()
        return rows

    def fill(self, pairs: Iterable[tuple[Hashable, Any]]) -> None:
        if self.is_mutable:
            raise PbconvError(f"table {self.name} is mutable, so it takes no initializer")
        entries: dict[Hashable, Any] = {}
        for key, value in pairs:
            if entries.setdefault(key, value) != value and entries[key] is not value:
                message = f"key {key!r} is given two values, {entries[key]!r} and {value!r}"
                raise PbconvError(message)
        self.entries, self.is_ready = entries, True

    def export(self) -> tuple[Array, Array]:
        self.check_ready()
        entries = self.entries.copy()
        keys = np.array(list(entries), self.key_dtype.numpy)
        values = np.array(list(entries.values()), self.value_dtype.numpy)
        count = len(entries)
        return keys.reshape(count, *self.key_shape), values.reshape(count, *self.value_shape)


def _handle_fact(empty_key: Shape = (), *, value_shape: Shape = (), node: Node) -> Fact:
    assert node.dtypes
    content = Fact(node.attrs["value_dtype"], value_shape) if empty_key == () else None
    return Fact(node.dtypes[0], (), content=content)


@op("HashTable", "HashTableV2", "AnonymousHashTable", shape=_handle_fact, ignores=_NAMING)
@op(
    *("MutableHashTable", "MutableHashTableV2", "AnonymousMutableHashTable"),
    *("MutableHashTableOfTensors", "MutableHashTableOfTensorsV2"),
    "AnonymousMutableHashTableOfTensors",
    shape=_handle_fact,
    ignores=_NAMING,
)
@op(
    "MutableDenseHashTableV2",
    "AnonymousMutableDenseHashTable",
    shape=_handle_fact,
    ignores=[*_NAMING, "initial_num_buckets", "max_load_factor"],
)
def table(
    *reserved: Array,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape = (),
    node: Node,
    state: State,
) -> Table:
    if reserved and reserved[0].ndim > 1:
        raise PbconvError(f"empty_key must be a scalar or a vector, not {reserved[0].ndim}-D")
    if reserved and np.array_equal(reserved[0], reserved[1]):
        raise PbconvError("empty_key and deleted_key must differ")
    found = state.resource_of(node, Table, lambda: Table(node, value_shape, reserved))
    if (found.key_dtype, found.value_dtype) != (key_dtype, value_dtype):
        raise PbconvError(
            f"table {found.name} maps {found.key_dtype} to {found.value_dtype}, "
            f"but this node says {key_dtype} to {value_dtype}"
        )
    if found.is_mutable and state.missing_checkpoint:
        raise PbconvError(f"table {found.name} has no entries: {state.missing_checkpoint}")
    return found


def _found(handle: Fact, keys: Shape) -> Shape:
    value = handle.content.shape if handle.content else None
    return None if keys is None or value is None else keys + value


@op("LookupTableFind", "LookupTableFindV2", shape=_found)
def find(table: Table, keys: Array, default: Array, *, node: Node) -> Array:
    table.check_types(node)
    table.check_ready()
    shape = table.batch_of(keys) + table.value_shape
    limits.check_tensor(shape, table.value_dtype.itemsize)
    get, wanted = table.entries.get, table.usable_keys_in(keys)
    if default.shape == table.value_shape:
        values = list(map(get, wanted, repeat(default.tolist())))
    elif default.shape == shape and table.is_mutable and not table.reserved:
        values = list(map(get, wanted, table.values_in(default, keys)))
    else:
        one, given = shapes.show(table.value_shape), shapes.show(default.shape)
        raise PbconvError(f"default_value must have shape {one}, but has {given}")
    return np.array(values, table.value_dtype.numpy).reshape(shape)


@op("LookupTableSize", "LookupTableSizeV2", shape=scalar)
def size(table: Table) -> int:
    return len(table.entries)


def _exported(handle: Fact) -> list[Shape]:
    return [(None,) if handle.content else None, _found(handle, (None,))]


@op("LookupTableExport", "LookupTableExportV2", shape=_exported)
def export(table: Table, *, node: Node) -> tuple[Array, Array]:
    table.check_types(node)
    if table.reserved:
        raise UnsupportedError("pbconv does not keep the buckets that a dense table exports")
    return table.export()


@op("LookupTableInsert", "LookupTableInsertV2", shape=scalar)
def insert(table: Table, keys: Array, values: Array, *, node: Node) -> None:
    table.check_types(node)
    table.check_mutable()
    table.entries.update(zip(table.usable_keys_in(keys), table.values_in(values, keys)))


@op("LookupTableRemoveV2", shape=scalar)
def remove(table: Table, keys: Array, *, node: Node) -> None:
    table.check_types(node)
    table.check_mutable()
    for key in table.usable_keys_in(keys):
        table.entries.pop(key, None)


def _paired(handle: Fact, keys: Shape, values: Shape) -> Shape:
    shapes.merge(shapes.with_rank(keys, 1, "keys"), values, "the shapes of keys and values")
    return ()


@op("InitializeTable", "InitializeTableV2", shape=_paired)
def initialize(table: Table, keys: Array, values: Array, *, node: Node) -> None:
    table.check_types(node)
    # As in TensorFlow, a second initializer only has to be of the same size.
    if table.is_mutable or not table.is_ready:
        table.fill(zip(table.keys_in(keys), table.values_in(values, keys)))
    elif keys.size != len(table.entries):
        raise PbconvError(f"table {table.name} is already initialized, with other entries")


@op("LookupTableImport", "LookupTableImportV2", shape=scalar)
def import_entries(table: Table, keys: Array, values: Array, *, node: Node) -> None:
    if not table.is_mutable:
        return initialize(table, keys, values, node=node)
    table.check_types(node)
    if table.reserved:  # A dense table is saved as its buckets, one to a row.
        keys = keys.reshape(len(keys), *table.key_shape)
        values = values.reshape(len(values), *table.value_shape)
    entries = dict(zip(table.keys_in(keys), table.values_in(values, keys)))
    for key in table.reserved:
        entries.pop(key, None)
    table.entries = entries


@op("InitializeTableFromTextFile", "InitializeTableFromTextFileV2", shape=scalar)
def initialize_from_text(
    table: Table,
    filename: bytes,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: bytes,
    offset: int,
    state: State,
) -> None:
    if len(delimiter) != 1:
        raise PbconvError(f"attr delimiter must be one byte, but is {delimiter!r}")
    if state.assets is None:
        raise PbconvError("a table may be filled only from a file in a SavedModel's assets folder")
    if table.is_ready and not table.is_mutable:
        return
    name = to_text(filename)
    lines = state.assets.read(filename).replace(b"\r", b"").split(b"\n")
    if not lines[-1]:
        lines.pop()
    if len(lines) < vocab_size or not lines:
        raise PbconvError(f"{name} must have {max(vocab_size, 1)} lines, but has {len(lines)}")
    if vocab_size >= 0:
        del lines[vocab_size:]
    if b"" in lines:
        raise PbconvError(f"line {lines.index(b'') + 1} of {name} is empty")

    def column(index: int, dtype: DType) -> list[Any]:
        if index == _LINE_NUMBER:
            if dtype is not dtypes.INT64:
                raise PbconvError(f"line numbers are int64, but the table takes {dtype}")
            return list(range(offset, offset + len(lines)))
        values = []
        for number, line in enumerate(lines, 1):
            try:
                text = line if index == _WHOLE_LINE else line.split(delimiter)[index]
                values.append(_parsed(text, dtype, offset))
            except (IndexError, ValueError):
                place = "" if index == _WHOLE_LINE else f" in column {index}"
                raise PbconvError(f"line {number} of {name} has no {dtype}{place}") from None
        return values

    table.fill(zip(column(key_index, table.key_dtype), column(value_index, table.value_dtype)))


def _parsed(text: bytes, dtype: DType, offset: int) -> bytes | int | float:
    if dtype is dtypes.STRING:
        return text
    if dtype.kind == "float" and b"_" not in text:
        return float(text)
    if dtype.kind == "int" and _INTEGER.fullmatch(text):
        value = int(text) + (offset if dtype is dtypes.INT32 else 0)
        if -(2 ** (8 * dtype.itemsize - 1)) <= value < 2 ** (8 * dtype.itemsize - 1):
            return value
    raise ValueError(text)
