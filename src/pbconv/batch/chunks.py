"""Rows on their way from a file to a model, and from the model to a file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from pbconv.base.dtypes import Array, DType
from pbconv.base.errors import printable
from pbconv.base.shapes import Shape

Column = Any
"""A value for each row: an Arrow array, a NumPy array or a list."""
Faults = dict[int, str]
"""What is wrong with some rows, by their index in the chunk."""


class Field(NamedTuple):
    """What a model takes from each item: an input, or a feature of the Example that an input is."""

    name: str
    dtype: DType
    shape: Shape
    """Of one item's value."""
    example: str | None = None
    """For a feature, the name of the input."""
    is_required: bool = True


@dataclass
class Chunk:
    files: Sequence[str]
    """Of each row."""
    numbers: Sequence[int] = ()
    """Each row's place in its file. Empty where a file is one item."""
    unit: str = "row"
    fields: dict[Field, dict[str, Column]] = field(default_factory=dict)
    """The columns, by name, that hold each field. Several hold one value each."""
    kept: dict[str, Column] = field(default_factory=dict)
    faults: Faults = field(default_factory=dict)
    decimal_mark: str | None = "."
    """Of numbers that are written as text. None if the file has not shown which it uses."""

    def __len__(self) -> int:
        return len(self.files)

    def errors(self) -> Faults:
        """The faults, each with its place."""

        def place(row: int) -> str:
            return f", {self.unit} {self.numbers[row]}" if self.numbers else ""

        return {i: printable(f"{self.files[i]}{place(i)}: {x}") for i, x in self.faults.items()}


class Part(NamedTuple):
    """A piece of work, which any process can do."""

    read: Callable[[], Chunk]
    rows: int
    progress: float
    """The share of the whole that is done once this is."""

    @classmethod
    def of(cls, chunk: Chunk, progress: float) -> Part:
        return cls(partial(replace, chunk), len(chunk), progress)


class Piece(NamedTuple):
    """The outputs for some of a chunk's rows. The first dimension of each counts those."""

    rows: Array
    outputs: Mapping[str, Array]


@dataclass
class ScoredChunk:
    """What came of a chunk. Each row is in one piece, or else has an error."""

    files: Sequence[str]
    kept: dict[str, Any]
    """Arrow arrays."""
    pieces: list[Piece]
    errors: Faults
    progress: float

    def __len__(self) -> int:
        return len(self.files)
