"""Which of a file's columns hold what a model takes."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pbconv.base import dtypes, shapes
from pbconv.base.errors import PbconvError, did_you_mean, printable
from pbconv.base.listening import note
from pbconv.base.phrases import abridged, counted
from pbconv.batch.chunks import Chunk, Column, Field

_MOST_LISTED = 20
_NUMBERED = re.compile(r"(.*?)[_.\[]?([0-9]{1,9})\]?")


@lru_cache(4096)
def _loose(name: str) -> str:
    """Without what people vary when they type a header."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return re.sub(r"[\s_-]+", "_", name)


class Match(NamedTuple):
    """Columns by their names in the file."""

    fields: dict[Field, list[str]]
    kept: dict[str, str]

    @property
    def columns(self) -> list[str]:
        used = [name for names in self.fields.values() for name in names]
        return list(dict.fromkeys([*used, *self.kept.values()]))

    def fill(self, chunk: Chunk, column: Callable[[str], Column]) -> Chunk:
        found = {name: column(name) for name in self.columns}
        for field, names in self.fields.items():
            chunk.fields[field] = {name: found[name] for name in names}
        chunk.kept = {name: found[stored] for name, stored in self.kept.items()}
        return chunk


@dataclass(frozen=True)
class Wanted:
    inputs: Sequence[Field]
    features: Mapping[str, Sequence[Field]]
    """Of each input that is an Example."""
    keep: Sequence[str]
    renamed: Mapping[str, str]
    """The column for a field, where it is not named like it."""

    def __post_init__(self) -> None:
        names = [field.name for field in self.fields]
        for name in self.renamed:
            if name not in names:
                hint = did_you_mean(name, names) or f"; it takes {abridged(names, _MOST_LISTED)}"
                message = f"--column names {name!r}, which the model does not take{hint}"
                raise PbconvError(printable(message))

    @property
    def fields(self) -> list[Field]:
        return [*self.inputs, *(field for fields in self.features.values() for field in fields)]

    def spellings(self, field: Field) -> list[str]:
        if field.name in self.renamed:
            return [self.renamed[field.name]]
        node = field.name.removesuffix(":0")
        return [field.name] if field.example else [field.name, node, node.rpartition("/")[2]]

    def count_named(self, cells: Iterable[str]) -> int:
        """How many of a row's cells name a column that is wanted."""
        names = [*self.keep, *(name for field in self.fields for name in self.spellings(field))]
        return len(set(map(_loose, cells)) & set(map(_loose, names)))

    def match(self, columns: Sequence[str], file: str, *, any_name: bool = False) -> Match:
        """With `any_name`, a file's only column is the only input's, whatever it is called."""
        header = _Header(columns, file)
        kept = self.kept_among(columns, file)
        found: dict[Field, list[str]] = {}
        for field in self.inputs:
            parts = self.features.get(field.name, ())
            names = {part: header.columns_for(part, self.spellings(part)) for part in parts}
            own = [] if any(names.values()) else header.columns_for(field, self.spellings(field))
            found |= names if parts and not own else {field: own}

        rest = [name for name in columns if name.strip() and name not in kept.values()]
        if len(found) == 1 and not any(found.values()) and not self.renamed:
            (field,) = found
            if any_name and len(rest) == 1:
                found[field] = rest
            elif len(rest) > 1 and _are_numbers_of(field, header.unique(rest)):
                note(f"{field.name}: taken from the columns {abridged(rest, _MOST_LISTED)}")
                found[field] = rest

        missing = [field for field, names in found.items() if not names]
        needed = [f for f in missing if f.is_required or f.name in self.renamed]
        if needed or len(missing) == len(found):
            hint = ". Name another with --column INPUT=COLUMN"
            raise header.lacks([self.spellings(field)[0] for field in needed or missing], hint)
        if missing:
            listed = abridged([field.name for field in missing], _MOST_LISTED)
            note(f"warning: {file} has no column for these optional features: {listed}")
        return Match({field: names for field, names in found.items() if names}, kept)

    def kept_among(self, columns: Sequence[str], file: str) -> dict[str, str]:
        header = _Header(columns, file)
        found = {name: header.find(name) for name in self.keep}
        if missing := [name for name, column in found.items() if column is None]:
            raise header.lacks(missing, ". --keep asks for it")
        return {name: column for name, column in found.items() if column is not None}


def _are_numbers_of(field: Field, columns: Sequence[str]) -> bool:
    """Whether the columns can be all the values of a field. Numbers are data, not a header."""
    is_data = all(re.fullmatch(r"[-+0-9.,eE ]+", name) for name in columns)
    is_counting = list(columns) == [str(index) for index in range(len(columns))]
    fits = field.dtype is not dtypes.STRING and shapes.size(field.shape) == len(columns)
    return fits and (is_counting or not is_data)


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

    def unique(self, names: Sequence[str]) -> Sequence[str]:
        for name in names:
            self.find(name)
        return names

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
