"""Lookup tables, and the string ops that ONNX has. Its strings are UTF-8."""

from __future__ import annotations

import string
from dataclasses import dataclass
from functools import reduce

from pbconv.base import dtypes
from pbconv.base.dtypes import BOOL, INT64, STRING, Array, DType
from pbconv.exporters.onnx import flow, sizes, tensors
from pbconv.exporters.onnx.table import ONNX
from pbconv.exporters.onnx.tape import OnnxValue, Tape
from pbconv.exporters.table import INTEGERS
from pbconv.kernel.facts import Fact
from pbconv.kernel.inputs import Ints
from pbconv.rewrite.builder import require


@dataclass(eq=False)
class Lookup:
    """A table. It is filled once, from constants, and before it is read."""

    keys: Array | None = None
    values: OnnxValue | None = None

    def entries(self) -> tuple[Array, OnnxValue]:
        require(self.keys is not None, "the table is read before it is filled")
        assert self.keys is not None and self.values is not None
        return self.keys, self.values


def _has_plain_keys(*, key_dtype: DType) -> bool:
    return key_dtype in (STRING, dtypes.INT32, INT64)


@ONNX.lowering(
    *("HashTable", "HashTableV2", "AnonymousHashTable"),
    *("MutableHashTable", "MutableHashTableV2", "AnonymousMutableHashTable"),
    *("MutableHashTableOfTensors", "MutableHashTableOfTensorsV2"),
    "AnonymousMutableHashTableOfTensors",
    when=_has_plain_keys,
)
def table(out: Tape) -> Lookup:
    return Lookup()


@ONNX.lowering("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
def fill(out: Tape, lookup: Lookup, keys: Array, values: OnnxValue) -> None:
    require(lookup.keys is None and values.array is not None, "a table is filled only once")
    last_places = {key: at for at, key in enumerate(keys.tolist())}
    if len(last_places) < len(keys):
        kept = list(last_places.values())
        keys, values = keys[kept], out.array(values.array[kept], values.dtype)  # type: ignore[index]
    lookup.keys, lookup.values = keys, values


@ONNX.lowering("LookupTableSize", "LookupTableSizeV2")
def size(out: Tape, lookup: Lookup) -> OnnxValue:
    return out.array(len(lookup.entries()[0]), INT64)


@ONNX.lowering("LookupTableFind", "LookupTableFindV2")
def find(out: Tape, lookup: Lookup, keys: OnnxValue, default: OnnxValue) -> OnnxValue:
    """ONNX's encoder gives each key's place among the values, or -1."""
    known, values = lookup.entries()
    row = sizes.dims(values)[1:]
    if not len(known):
        return tensors.expanded(default, [sizes.shape_of(keys), *row])
    is_text = keys.dtype is STRING
    attrs = {
        "keys_strings" if is_text else "keys_int64s": known.tolist(),
        "values_int64s": range(len(known)),
        "default_int64": -1,
    }
    wanted = keys if is_text else keys.cast(INT64)
    places = out.op("LabelEncoder", [wanted], attrs, dtype=INT64, shape=keys.shape)
    is_missing = tensors.unsqueezed(places < 0, range(-len(row), 0))
    return tensors.where(is_missing, default, tensors.taken(values, places))


def _concatenated(x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return x.tape.op("StringConcat", [x, y])


ONNX.same([STRING], Add="StringConcat")


@ONNX.lowering("StringJoin")
def join(out: Tape, parts: list[OnnxValue], *, separator: bytes) -> OnnxValue:
    if not parts:
        return out.array(b"", STRING)
    if separator:
        gap = out.array(separator, STRING)
        parts = [parts[0], *(_concatenated(gap, x) for x in parts[1:])]
    return reduce(_concatenated, parts)


@ONNX.lowering("ReduceJoin")
def reduce_join(
    out: Tape, x: OnnxValue, axes: Ints, *, keep_dims: bool, separator: bytes
) -> OnnxValue:
    for axis in axes:
        x = _joined_along(x, axis % x.rank, out.array(separator, STRING))
    return x if keep_dims else tensors.squeezed(x, axes)


def _joined_along(x: OnnxValue, axis: int, separator: OnnxValue) -> OnnxValue:
    out = x.tape
    kept = [1 if at == axis else size for at, size in enumerate(sizes.dims(x))]

    def turn(at: OnnxValue, so_far: OnnxValue) -> list[OnnxValue]:
        gap = tensors.where(at > 0, separator, out.array(b"", STRING))
        piece = tensors.taken(x, sizes.as_vector(at), axis)
        return [_concatenated(so_far, _concatenated(gap, piece))]

    return flow.loop(out, [tensors.filled(out, kept, STRING)], turn, count=sizes.dim(x, axis))[0]


@ONNX.lowering("StaticRegexFullMatch")
def static_full_match(out: Tape, x: OnnxValue, *, pattern: bytes) -> OnnxValue:
    return out.op("RegexFullMatch", [x], {"pattern": pattern}, dtype=BOOL, shape=x.shape)


@ONNX.lowering("RegexFullMatch")
def full_match(out: Tape, x: OnnxValue, pattern: Array) -> OnnxValue:
    return static_full_match(out, x, pattern=pattern.item())


def _is_plain_decimal(
    *, precision: int, scientific: bool, shortest: bool, width: int, fill: bytes
) -> bool:
    return precision < 0 and width < 0 and not (scientific or shortest or fill)


@ONNX.lowering("AsString", types=INTEGERS, when=_is_plain_decimal)
def as_string(out: Tape, x: OnnxValue) -> OnnxValue:
    return (x if x.dtype is dtypes.UINT64 else x.cast(INT64)).cast(STRING)


@ONNX.lowering("AsString", types=[BOOL], when=_is_plain_decimal)
def truth_as_string(out: Tape, x: OnnxValue) -> OnnxValue:
    return tensors.taken(out.array([b"false", b"true"], STRING), x.cast(INT64))


@ONNX.lowering("AsString", types=[STRING], when=_is_plain_decimal)
def unchanged(out: Tape, x: OnnxValue) -> OnnxValue:
    return x


@ONNX.lowering("StringToNumber")
def to_number(out: Tape, x: OnnxValue, *, out_type: DType) -> OnnxValue:
    return x.cast(out_type)


def _as_sparse(tokens: OnnxValue, is_kept: OnnxValue) -> list[OnnxValue]:
    """A matrix of tokens as TensorFlow's indices, values and dense shape."""
    out, counted = tokens.tape, is_kept.cast(INT64)
    mask = tensors.flat(is_kept)
    rows = tensors.expanded(tensors.positions(tokens, 0), [sizes.shape_of(tokens)])
    columns = tensors.running_sum(counted, 1, exclusive=True)
    pairs = [
        tensors.unsqueezed(tensors.masked(tensors.flat(x), mask), [1]) for x in (rows, columns)
    ]
    counts = tensors.joined([tensors.reduced("ReduceSum", counted, [1]), out.ints([0])], 0)
    shape = sizes.vector(
        out, [sizes.dim(tokens, 0), tensors.reduced("ReduceMax", counts, [0], True)]
    )
    return [tensors.joined(pairs, 1), tensors.masked(tensors.flat(tokens), mask), shape]


def _split(x: OnnxValue, delimiter: bytes, most: int = -1) -> tuple[OnnxValue, OnnxValue]:
    """The tokens of each string, padded, and which are not padding. The empty string has none."""
    attrs = {"delimiter": delimiter, **({"maxsplit": most} if most >= 0 else {})}
    results = [(STRING, (*(x.shape or (None,)), None)), (INT64, x.shape)]
    tokens, counts = x.tape.step("StringSplit", [x], attrs, results)
    return tokens, tensors.positions(tokens, 1) < tensors.unsqueezed(counts, [1])


def _has_separator(x: Fact, separator: Array) -> bool:
    return bool(separator.item())


@ONNX.lowering("StringSplitV2", when=_has_separator)
def split_at_separator(
    out: Tape, x: OnnxValue, separator: Array, *, maxsplit: int
) -> list[OnnxValue]:
    # One more string makes sure of a first column, which holds the one token of an empty string.
    more = tensors.joined([x, out.array([b"."], STRING)], 0)
    tokens, is_token = (tensors.part(v, 0, 0, -1) for v in _split(more, separator.item(), maxsplit))
    return _as_sparse(tokens, is_token | tensors.positions(tokens, 1).equals(0))


def _words(x: OnnxValue, delimiters: bytes) -> list[OnnxValue]:
    """What lies between any of the delimiters, and is not empty."""
    out, rows, tokens = x.tape, sizes.dim(x, 0), tensors.unsqueezed(x, [1])
    for delimiter in sorted(set(delimiters)):
        results = [(STRING, (None, None, None)), (INT64, (None, None))]
        tokens, _ = out.step("StringSplit", [tokens], {"delimiter": bytes([delimiter])}, results)
        tokens = tensors.reshaped(tokens, [rows, sizes.dim(tokens, 1) * sizes.dim(tokens, 2)])
    return _as_sparse(tokens, ~tokens.equals(out.array(b"", STRING)))


def _is_at_all_whitespace(x: Fact, separator: Array, *, maxsplit: int) -> bool:
    return not separator.item() and maxsplit < 0


@ONNX.lowering("StringSplitV2", when=_is_at_all_whitespace)
def split_at_whitespace(out: Tape, x: OnnxValue) -> list[OnnxValue]:
    return _words(x, string.whitespace.encode())


def _has_plain_delimiters(x: Fact, delimiters: Array, *, skip_empty: bool) -> bool:
    text: bytes = delimiters.item()
    return text.isascii() and (len(text) == 1 or (len(text) > 1 and skip_empty))


@ONNX.lowering("StringSplit", when=_has_plain_delimiters)
def split_at_delimiters(
    out: Tape, x: OnnxValue, delimiters: Array, *, skip_empty: bool
) -> list[OnnxValue]:
    if skip_empty:
        return _words(x, delimiters.item())
    return _as_sparse(*_split(x, delimiters.item()))
