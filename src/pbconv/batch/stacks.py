"""NumPy files, whose first dimension counts the items."""

from __future__ import annotations

import io
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import IO
from urllib.parse import unquote

import numpy as np

from pbconv.base import limits, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError, printable
from pbconv.batch.chunks import Chunk, Part
from pbconv.batch.matching import Match, Wanted
from pbconv.batch.sources import File, opened
from pbconv.data.arrays import decode_array, explained


class _Stack:
    """An array that is read from its start, some rows at a time."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream = stream
        self._name = name
        self._whole: Array | None = None
        with explained(name):
            is_first_version = np.lib.format.read_magic(stream) == (1, 0)
            read_header = np.lib.format.read_array_header_2_0
            if is_first_version:
                read_header = np.lib.format.read_array_header_1_0
            self.shape, is_by_column, self._dtype = read_header(stream)
            if is_by_column or self._dtype.hasobject:  # No row is in one place.
                limits.check_tensor(self.shape, self._dtype.itemsize)
                stream.seek(0)
                self._whole = decode_array(stream)

    def as_one_item(self) -> None:
        self.shape = (1, *self.shape)
        if self._whole is not None:
            self._whole = self._whole[None]

    def take(self, count: int) -> Array:
        if self._whole is not None:
            rows, self._whole = self._whole[:count], self._whole[count:]
            return rows
        shape = (count, *self.shape[1:])
        limits.check_tensor(shape, self._dtype.itemsize)
        with explained(self._name):
            # As a file of its own, the piece gets the checks that any array does.
            dtype = np.lib.format.dtype_to_descr(self._dtype)
            header = {"descr": dtype, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_2_0(piece := io.BytesIO(), header)
            piece.write(self._stream.read(math.prod(shape) * self._dtype.itemsize))
            piece.seek(0)
            return decode_array(piece)


def array_parts(file: File, wanted: Wanted) -> Iterator[Part]:
    with opened(file) as (stream, _), ExitStack() as held:
        members: Mapping[str, Callable[[], IO[bytes]]] = {"array": lambda: stream}
        if file.suffix == ".npz":
            with explained(file.name):
                archive = held.enter_context(zipfile.ZipFile(stream))
            members = {
                unquote(name.removesuffix(".npy")): partial(archive.open, name)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
        match = wanted.match(list(members), file)
        with explained(file.name):
            streams = {name: held.enter_context(members[name]()) for name in match.columns}
        stacks = {name: _Stack(stream, file.name) for name, stream in streams.items()}
        total = _count_items(stacks, match, file)
        for start in range(0, total, wanted.chunk_rows):
            count = min(wanted.chunk_rows, total - start)
            chunk = Chunk([file.name] * count, range(start, start + count), "index")
            match.fill(chunk, {name: stack.take(count) for name, stack in stacks.items()}.get)
            yield Part.of(chunk, (start + count) / total)


def _count_items(stacks: Mapping[str, _Stack], match: Match, file: File) -> int:
    """A file whose arrays all have the shape of one item is that item."""

    def is_one(shape: tuple[int, ...], wanted: shapes.Shape) -> bool:
        if wanted is None or not shape:
            return not shape
        # Many rows may also lack a last dimension of size 1.
        may_be_many = wanted[-1:] == (1,) and shape[-1] != 1
        return shapes.compatible(shape, wanted) and not may_be_many

    stored = {
        field: stacks[names[0]] for field, names in match.fields.items() if names[0] in stacks
    }
    if all(is_one(stack.shape, field.shape) for field, stack in stored.items()):
        for stack in stacks.values():
            stack.as_one_item()
    counts = {stack.shape[:1] for stack in stacks.values()}
    if len(counts) > 1 or () in counts:
        listed = ", ".join(f"{name} {shapes.show(stack.shape)}" for name, stack in stacks.items())
        message = f"the arrays of {file.name} must have the same first dimension, but are {listed}"
        raise PbconvError(printable(message))
    return int(counts.pop()[0])
