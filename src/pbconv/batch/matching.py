"""Which of a file's columns hold what a model takes."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from pbconv.base import dtypes, shapes
from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.base.listening import note
from pbconv.base.phrases import abridged, counted
from pbconv.batch.chunks import Chunk, Column, Field
from pbconv.batch.sources import File

_MOST_LISTED = 20
_NUMBERED = re.compile(r"(.*?)[_.\[]?([0-9]{1,9})\]?")
_PANDAS_INDEX = re.compile(r"\s*|Unnamed: \d+(\.\d+)?|__index_level_\d+__|index|level_0")


@lru_cache(4096)
def _loose(name: str) -> str:
    """Without what people vary when they type a header."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return re.sub(r"[\s_-]+", "_", name)


class Match(NamedTuple):
    """Columns by their names in the file."""

    fields: dict[Field, list[str]]
    kept: dict[str, str]
    partition: Mapping[str, str | None]
    """The columns that are in the file's path, with their values."""

    @property
    def columns(self) -> list[str]:
        used = [name for names in self.fields.values() for name in names]
        return [n for n in dict.fromkeys([*used, *self.kept.values()]) if n not in self.partition]

    def fill(self, chunk: Chunk, column: Callable[[str], Column]) -> Chunk:
        found = {name: column(name) for name in self.columns}
        found |= {k: pa.array([x] * len(chunk), pa.string()) for k, x in self.partition.items()}
        for field, names in self.fields.items():
            chunk.fields[field] = {name: found[name] for name in names}
        chunk.kept = {name: found[stored] for name, stored in self.kept.items()}
        return chunk


class Wanted:
    """What to read from each file."""

    def __init__(
        self,
        inputs: Sequence[Field],
        features: Mapping[str, Sequence[Field]],
        keep: Sequence[str],
        renamed: Mapping[str, str],
        chunk_rows: int,
    ) -> None:
        """`features` are those of each input that is an Example. `renamed` is `--column`."""
        self.inputs, self.features, self.keep, self.renamed = inputs, features, keep, renamed
        self.fields = [*inputs, *(field for fields in features.values() for field in fields)]
        self.chunk_rows = chunk_rows
        self.left_out: Counter[str] = Counter()
        self._by_position: Sequence[str] = ()
        names = [field.name for field in self.fields]
        for name in self.renamed:
            if name not in names:
                hint = did_you_mean(name, names) or f"; it takes {abridged(names, _MOST_LISTED)}"
                message = f"--column names {name!r}, which the model does not take{hint}"
                raise PbconvError(printable(message))

    def spellings(self, field: Field) -> list[str]:
        if field.name in self.renamed:
            return [self.renamed[field.name]]
        node = field.name.removesuffix(":0")
        return [field.name] if field.example else [field.name, node, node.rpartition("/")[2]]

    def count_named(self, cells: Iterable[str]) -> int:
        """How many of a row's cells name a column that is wanted."""
        stems = {_loose(name) for field in self.fields for name in self.spellings(field)}
        names = set(map(_loose, cells))
        numbered = {m[0] for m in map(_NUMBERED.fullmatch, names) if m and m[1] in stems}
        return len(
            names & {*stems, *map(_loose, self.keep), *(numbered if len(numbered) > 1 else ())}
        )

    def match(
        self,
        columns: Sequence[str],
        file: File,
        *,
        index: Sequence[Any] = (),
        found: dict[Field, list[str]] | None = None,
    ) -> Match:
        """`index` are columns that only number the rows. With `found`, only --keep is matched."""
        partition = {key: value for key, value in file.partition.items() if key not in columns}
        header = _Header([*columns, *partition], file.name)
        kept = {name: column for name in self.keep if (column := header.find(name)) is not None}
        if lacking := [name for name in self.keep if name not in kept]:
            raise header.lacks(lacking, ". --keep asks for it")
        if found:
            return Match(found, kept, partition)
        found = {}
        for field in self.inputs:
            parts = self.features.get(field.name, ())
            names = {part: header.columns_for(part, self.spellings(part)) for part in parts}
            own = [] if any(names.values()) else header.columns_for(field, self.spellings(field))
            found |= names if parts and not own else {field: own}

        if len(found) == 1 and not any(found.values()) and not self.renamed:
            (field,) = found
            others = [*kept.values(), *index]
            rest = [n for n in columns if n not in others and not _PANDAS_INDEX.fullmatch(n)]
            if file.kind == "NumPy" and len(rest) == 1:  # Its only array, whatever it is called.
                found[field] = rest
            elif field.dtype is not dtypes.STRING and shapes.size(field.shape) == len(rest) > 1:
                found[field] = self._in_first_order(field, rest, header)

        missing = [field for field, names in found.items() if not names]
        needed = [f for f in missing if f.is_required or f.name in self.renamed]
        if needed or len(missing) == len(found):
            hint = ". Name another with --column INPUT=COLUMN"
            if len(found) == 1 and (size := shapes.size(missing[0].shape) or 0) > 1:
                hint += f". To take {size} columns by position, name all others with --keep"
            raise header.lacks([self.spellings(field)[0] for field in needed or missing], hint)
        if missing:
            listed = abridged([field.name for field in missing], _MOST_LISTED)
            note(f"warning: {file} has no column for these optional features: {listed}")
        return Match({field: names for field, names in found.items() if names}, kept, partition)

    def _in_first_order(self, field: Field, columns: Sequence[str], header: _Header) -> list[str]:
        """The first file gives the positions, and the others must have the same names."""
        if not self._by_position:
            self._by_position = columns
            note(f"{field.name}: taken from the columns {abridged(columns, _MOST_LISTED)}")
        found = [header.find(name) for name in self._by_position]
        if lacking := [name for name, own in zip(self._by_position, found) if own is None]:
            raise header.lacks(lacking, f". The first file gave {field.name} those columns")
        return list(filter(None, found))


class _Header:
    def __init__(self, columns: Sequence[str], file: str) -> None:
        self._columns = columns
        self._file = file
        self._alike = defaultdict(list)
        for name in columns:
            self._alike[_loose(name)].append(name)

    def find(self, name: str) -> str | None:
        alike = self._alike.get(_loose(name), [])
        found = [column for column in alike if column == name] or alike
        if len(found) > 1:
            message = f"{self._file} has {len(found)} columns named {name!r}; rename all but one"
            raise PbconvError(printable(message))
        return found[0] if found else None

    def columns_for(self, field: Field, spellings: Sequence[str]) -> list[str]:
        """The one with its name, or else one for each of its values: x_0, x_1 and so on."""
        for name in spellings:
            if (found := self.find(name)) is not None:
                return [found]
        size = shapes.size(field.shape) or 0
        stems = set(map(_loose, spellings))
        numbered = sorted(
            (int(match[2]), column)
            for column in self._columns
            if (match := _NUMBERED.fullmatch(_loose(column))) and match[1] in stems
        )
        numbers = [number for number, _ in numbered]
        if len(numbers) == size > 1 and numbers in ([*range(size)], [*range(1, size + 1)]):
            return [column for _, column in numbered]
        return []

    def lacks(self, names: Sequence[str], hint: str) -> PbconvError:
        wanted = abridged(list(map(repr, names)), _MOST_LISTED)
        present = abridged([repr(name[:60]) for name in self._columns], _MOST_LISTED)
        has = f"it has {counted(len(self._columns), 'column')}: {present}"
        return PbconvError(printable(f"{self._file} has no column {wanted}; {has}{hint}"))
