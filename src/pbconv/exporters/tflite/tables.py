"""Lookup tables that are filled once, from constants.

A lookup of strings is first written as a HASHTABLE_FIND that holds the table's entries as inputs,
so that it is as pure as any other op. `declare_tables` gives it its real form last.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pbconv.base.dtypes import BOOL, INT32, INT64, RESOURCE, STRING, Array, DType
from pbconv.exporters.tflite.tape import LITE, MOVABLE_OR_STRING, Handle, LiteTensor, Op, Tape
from pbconv.kernel.facts import Fact
from pbconv.rewrite.builder import Declined, require


def _is_plain(*, key_dtype: DType, value_dtype: DType) -> bool:
    return key_dtype in (STRING, INT32, INT64) and value_dtype in MOVABLE_OR_STRING


@LITE.lowering(
    *("HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2"),
    *("AnonymousHashTable", "AnonymousMutableHashTable", "AnonymousMutableHashTableOfTensors"),
    when=_is_plain,
)
def table(out: Tape) -> Handle:
    return Handle(RESOURCE, ())


def _handle(x: LiteTensor) -> Handle:
    if not isinstance(x, Handle):
        raise Declined("its table is not known before the run")
    return x


def _entries(x: LiteTensor) -> tuple[Array, Array]:
    if (entries := _handle(x).entries) is None:
        raise Declined("the table is read before it is filled")
    return entries


@LITE.lowering("InitializeTableV2", "LookupTableImportV2")
def fill(out: Tape, handle: LiteTensor, keys: Array, values: Array) -> None:
    """Of equal keys, the last counts."""
    found = _handle(handle)
    require(found.entries is None, "a table is filled only once")
    distinct, places = np.unique(keys[::-1], return_index=True)
    found.entries = distinct, values[::-1][places]


@LITE.lowering("LookupTableSizeV2")
def size(out: Tape, handle: LiteTensor) -> LiteTensor:
    return LiteTensor.of(np.array(len(_entries(handle)[0]), np.int64))


@LITE.lowering("LookupTableFindV2")
def find(out: Tape, handle: LiteTensor, keys: LiteTensor, default: LiteTensor) -> LiteTensor:
    """The runtime maps strings to int64. Other values are gathered, with the default last."""
    known, values = _entries(handle)
    row = values.shape[1:]
    require(default.shape == row, "it has a default for each key")
    if keys.dtype is STRING and default.dtype is INT64 and len(known) and not row:
        return _hashed(out, keys, known, values, default)
    if default.data is not None:
        choices = LiteTensor.of(np.concatenate([values, default.data[None]]))
    else:
        require(default.dtype is not STRING, "its default is a string that is not a constant")
        parts = [LiteTensor.of(values)] * bool(len(known)) + [out.reshape(default, (1, *row))]
        choices = out.op("CONCATENATION", parts, shape=(len(known) + 1, *row), axis=0)
    require(default.dtype is not STRING or not row, "its values are vectors of strings")
    if not len(known):
        places = out.op("BROADCAST_TO", [out.ints(0), out.sizes(keys)], shape=keys.shape)
    elif keys.dtype is STRING:
        numbers = np.arange(len(known) + 1, dtype=np.int64)
        places = _hashed(out, keys, known, numbers[:-1], LiteTensor.of(numbers[-1:]))
    else:
        places = _searched(out, keys, known)
    return out.op("GATHER", [choices, out.indices(places)], shape=(*keys.shape, *row))


def _hashed(
    out: Tape, keys: LiteTensor, known: Array, values: Array, default: LiteTensor
) -> LiteTensor:
    entries = LiteTensor.of(known), LiteTensor.of(values)
    return out.op("HASHTABLE_FIND", [keys, default, *entries], INT64)


def _searched(out: Tape, keys: LiteTensor, known: Array) -> LiteTensor:
    """Each key's place among the sorted ones, or their count. The runtime hashes no integers."""
    wanted = out.reshape(keys, (None,)) if keys.rank > 4 else keys
    sorted_keys, place, left = LiteTensor.of(known), out.ints(0), len(known)

    def moved(comparison: str, probe: LiteTensor, otherwise: LiteTensor) -> LiteTensor:
        found = out.op("GATHER", [sorted_keys, probe], shape=probe.shape)
        holds = out.op(comparison, [wanted, found], BOOL)
        return out.op("SELECT_V2", [holds, probe, otherwise], INT32)

    while half := left // 2:
        place = moved("GREATER_EQUAL", out.op("ADD", [place, out.ints(half)]), place)
        left -= half
    place = moved("EQUAL", place, out.ints(len(known)))
    if wanted is keys:
        return place
    return out.op("RESHAPE", [place, out.sizes(keys)], shape=keys.shape)


def declare_tables(mains: Sequence[Tape], tapes: Sequence[Tape]) -> None:
    """Fill the tables in a subgraph of their own, which runs before the first use of any main."""
    init = Tape("init_tables")
    numbers: dict[tuple[tuple[bytes, ...], bytes], int] = {}

    def handle(tape: Tape, number: int) -> LiteTensor:
        options = {"tableId": number, "keyDtype": STRING, "valueDtype": INT64}
        return tape.several("HASHTABLE", [], [Fact(RESOURCE, (1,))], **options)[0]

    for tape in tapes:
        ops, tape.ops = tape.ops, []
        for op in ops:
            if op.name == "HASHTABLE_FIND":
                keys, default, known, values = op.inputs
                assert known and known.data is not None and values and values.data is not None
                content = tuple(known.data), values.data.tobytes()
                if content not in numbers:
                    numbers[content] = len(numbers)
                    filled = handle(init, numbers[content])
                    init.ops.append(Op("HASHTABLE_IMPORT", [filled, known, values], []))
                op.inputs = [handle(tape, numbers[content]), keys, default]
            tape.ops.append(op)
    for main in mains if numbers else ():
        main.ops.insert(0, Op("CALL_ONCE", [], [], {"initSubgraphIndex": init}))
