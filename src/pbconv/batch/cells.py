"""A column's cells as values of the type and shape that a model takes."""

from __future__ import annotations

import ast
import json
import math
import re
import warnings
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbconv.base import dtypes, shapes
from pbconv.base.dtypes import Array
from pbconv.base.errors import PbconvError
from pbconv.base.shapes import Shape
from pbconv.batch.chunks import Chunk, Column, Field
from pbconv.batch.numerals import EITHER_MARK, quoted, read_number, read_truth
from pbconv.runtime.feeds import converted

Values = Array | list[Array | None]
"""One array if all rows are alike. In a list, None is a faulty row or an absent feature."""

ARROW_ERRORS = (pa.ArrowException, ValueError, OverflowError)
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")


def values_of(field: Field, chunk: Chunk) -> Values:
    """It adds to the chunk's faults."""
    columns = chunk.fields[field]
    if len(columns) == 1:
        return _column(*next(iter(columns.items())), field, chunk)
    single = field._replace(shape=(), is_required=True)
    parts = [_column(name, column, single, chunk) for name, column in columns.items()]
    blank = np.zeros((), field.dtype.numpy)
    whole = [
        np.stack([blank if value is None else value for value in part])
        if isinstance(part, list)
        else part
        for part in parts
    ]
    return np.stack(whole, 1).reshape(len(chunk), *_fitted((len(parts),), field.shape))


def _column(name: str, column: Column, field: Field, chunk: Chunk) -> Values:
    with suppress(*ARROW_ERRORS):
        if (array := _all_at_once(column, field, chunk.decimal_mark)) is not None:
            return array.reshape(len(array), *_fitted(array.shape[1:], field.shape))
    values: list[Array | None] = []
    for index, cell in enumerate(column.to_pylist() if isinstance(column, pa.Array) else column):
        try:
            values.append(None if index in chunk.faults else _cell(cell, field, chunk.decimal_mark))
        except (ValueError, RecursionError, PbconvError) as error:
            values.append(None)
            chunk.faults[index] = f"column {name}: {error}" if chunk.numbers else str(error)
    return values


def _all_at_once(column: Column, field: Field, decimal_mark: str | None) -> Array | None:
    """The usual column, in which nothing is missing or oddly written. `_cell` takes any."""
    if isinstance(column, np.ndarray):
        is_text = column.dtype.kind in "OSU"
        return converted(column, field.dtype) if is_text == (field.dtype is dtypes.STRING) else None
    if not isinstance(column, pa.Array):
        if isinstance(column[0], np.ndarray):
            return None
        column = pa.array(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    shape = [len(column)]
    while is_list(column) and not column.null_count:
        lengths = pc.unique(pc.list_value_length(column))
        if len(lengths) != 1:
            return None
        shape.append(lengths[0].as_py())
        column = column.flatten()
    if column.null_count:
        return None
    if field.dtype is dtypes.STRING:
        flat = _texts(column, field) if is_text_column(column) else None
    else:
        flat = _numbers(column, field, decimal_mark)
    return None if flat is None else flat.reshape(shape)


def is_list(column: Any) -> bool:
    return type(column) in (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)  # No maps.


def is_text_column(column: Any) -> bool:
    kinds = (pa.StringArray, pa.LargeStringArray, pa.BinaryArray, pa.LargeBinaryArray)
    return isinstance(column, kinds)


def _texts(column: Any, field: Field) -> Array | None:
    if _takes_lists(field) and pc.any(pc.starts_with(column, "[")).as_py():
        return None
    if not field.is_required and pc.min(pc.binary_length(column)).as_py() == 0:
        return None
    texts: Array = column.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return texts


def _numbers(column: Any, field: Field, decimal_mark: str | None) -> Array | None:
    if isinstance(column, pa.StringArray | pa.LargeStringArray):
        if decimal_mark in (",", EITHER_MARK):
            if pc.any(pc.match_substring(column, ".")).as_py():
                return None
            column = pc.replace_substring(column, ",", ".") if decimal_mark == "," else column
        is_truth = len(column) and column[0].as_py().lower() in ("true", "false")
        column = column.cast(pa.bool_() if is_truth else pa.float64())
    elif not isinstance(column, pa.IntegerArray | pa.FloatingPointArray | pa.BooleanArray):
        return None
    numbers = column.to_numpy(zero_copy_only=False)
    # From there up, digits may have been lost, or the whole number.
    if numbers.dtype == np.float64 and (abs(numbers) >= 2**53).any():
        return None
    return converted(numbers, field.dtype)


def _takes_lists(field: Field) -> bool:
    return field.shape is not None and shapes.size(field.shape) != 1


def _cell(cell: Any, field: Field, decimal_mark: str | None) -> Array | None:
    is_text = field.dtype is dtypes.STRING
    if isinstance(cell, np.ndarray | np.generic) and (is_text or cell.dtype.kind in "OSU"):
        cell = cell.tolist()
    is_blank = isinstance(cell, str) and not (cell if is_text else cell.strip())
    if cell is None or is_blank:
        if not field.is_required:
            return None
        if cell is None or not is_text:
            raise ValueError("it is empty")
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        if not is_text or (
            _takes_lists(field) and re.fullmatch(r"(?s)[\s\[]+b?['\"].*\]\s*", cell)
        ):
            cell = _listed(cell)
        elif _takes_lists(field):
            with suppress(ValueError):
                cell = json.loads(cell)
    if not isinstance(cell, np.ndarray | np.generic):
        cell = _parsed(cell, field, decimal_mark)
    array = converted(cell, field.dtype)
    return array.reshape(_fitted(array.shape, field.shape))


def _listed(text: str) -> Any:
    """JSON, or a list as pandas writes one. Python would join NumPy's ['a' 'b'] into one string."""
    with suppress(ValueError):
        return json.loads(text)
    if not re.search(r'"\s*b?"', _QUOTED.sub('"', text)):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About backslashes.
            return ast.literal_eval(text.strip())
    raise ValueError(f"{quoted(text)} is not a list with commas, such as [1, 2] or ['a', 'b']")


def _parsed(value: Any, field: Field, decimal_mark: str | None) -> Any:
    if isinstance(value, list):
        return [_parsed(item, field, decimal_mark) for item in value]
    if field.dtype is dtypes.STRING:
        if isinstance(value, str | bytes):
            return value
        if type(value) is int:
            return str(value)
        raise ValueError(f"{quoted(str(value))} is not text")
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) and field.dtype is dtypes.BOOL:
        return read_truth(value)
    if isinstance(value, str):
        return read_number(value, decimal_mark)
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**64):
        return read_number(str(value), ".")
    if not isinstance(value, int | float):
        raise ValueError(f"{quoted(str(value))} is not a number")
    return value


def _fitted(given: tuple[int, ...], wanted: Shape) -> tuple[int, ...]:
    """A value may lack dimensions of size 1 or have extra ones, and a flat one is folded."""
    if wanted is None or shapes.compatible(given, wanted):
        return given
    core, open_count = tuple(size for size in given if size != 1), wanted.count(None)
    if len(core) <= 1 and open_count <= 1:
        count, known = math.prod(given), math.prod(size for size in wanted if size is not None)
        if count == known or (open_count and known and count % known == 0):
            return tuple(count // (known or 1) if size is None else size for size in wanted)
    elif shapes.compatible(core, tuple(size for size in wanted if size != 1)):
        sizes = iter(core)
        return tuple(1 if size == 1 else next(sizes) for size in wanted)
    raise ValueError(f"it has shape {shapes.show(given)}, but must have {shapes.show(wanted)}")
