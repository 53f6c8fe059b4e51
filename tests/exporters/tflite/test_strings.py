"""String tensors and lookup tables."""

import numpy as np
import pytest
from exported import needs_runtime
from sketches import BOOL, INT, STRING, Sketch

import pbconv
from pbconv.base import dtypes
from pbconv.graph import FuncRef, ShapeAttr, Tensor
from pbconv.verify.loaders import LOADERS

needs_runtime("tflite")


def strings(*words):
    return np.array([word.encode() for word in words], object)


KEYS = {
    "string": (strings("b", "", "née", "a", "z\0"), strings("z\0", "", "x", "née", "b", "a")),
    "int64": (np.array([7, -3, 2**40, 0, 9]), np.array([2**40, -9, 8, 9, -3, 2**41])),
}
VALUES = {
    "int64": (np.arange(5) * 3, np.array(-1)),
    "float32": (np.arange(5, dtype=np.float32) / 2, np.array(-1, np.float32)),
    "string": (strings("one", "", "três", "four", "5"), np.array(b"?", object)),
}


def constant(sketch, array):
    tensor = Tensor(array)
    return sketch.add("Const", value=tensor, dtype=tensor.dtype)


def add_table(sketch, keys, values, name="table"):
    types = [dtypes.from_numpy(x.dtype) for x in (keys, values)]
    sketch.add(
        "HashTableV2",
        name=name,
        shared_name=name,
        key_dtype=types[0],
        value_dtype=types[1],
    )
    entries = [constant(sketch, x) for x in (keys, values)]
    filled = sketch.add("LookupTableImportV2", name, *entries)
    return sketch.add("Identity", name, after=[filled])


def check(sketch, y, every_x, path, *functions):
    wire = sketch.proto(*functions).SerializeToString()
    pbconv.export(wire, path, to="tflite", inputs=["x"], outputs=[y], verify=False)
    file, model = LOADERS["tflite"](path), pbconv.load(wire)
    for x in every_x:
        np.testing.assert_array_equal(file.run([x])[0], model.run({"x": x}, [y])[y], strict=True)


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("value_type", VALUES)
@pytest.mark.parametrize("key_type", KEYS)
def test_lookups(key_type, value_type, count, tmp_path):
    (keys, wanted), (values, default), sketch = KEYS[key_type], VALUES[value_type], Sketch()
    x = sketch.feed("x", dtypes.BY_NAME[key_type], (None, None))
    table = add_table(sketch, keys[:count], values[:count])
    y = sketch.add("LookupTableFindV2", table, x, constant(sketch, default))
    every_x = [wanted.reshape(2, 3), wanted[::-1].reshape(2, 3), keys[:1, None], keys[None]]
    check(sketch, y, every_x, tmp_path / "a")


def test_a_scalar_key(tmp_path):
    (keys, wanted), (values, default), sketch = KEYS["string"], VALUES["string"], Sketch()
    ends = add_table(sketch, keys, values), sketch.feed("x", STRING, ())
    y = sketch.add("LookupTableFindV2", *ends, constant(sketch, default))
    check(sketch, y, [np.array(word, object) for word in wanted], tmp_path / "a")


def test_two_tables_of_the_same_keys_stay_apart(tmp_path):
    (keys, wanted), (values, default), sketch = KEYS["string"], VALUES["int64"], Sketch()
    x, default = sketch.feed("x", STRING, (None,)), constant(sketch, default)
    tables = add_table(sketch, keys, values), add_table(sketch, keys, values * 7, "other")
    y = sketch.add("Sub", *(sketch.add("LookupTableFindV2", t, x, default) for t in tables))
    check(sketch, y, [wanted], tmp_path / "a")


@pytest.mark.parametrize(
    ("kind", "fill", "row"),
    [
        ("HashTableV2", "InitializeTableV2", ()),
        ("MutableHashTableOfTensorsV2", "LookupTableImportV2", (2,)),
    ],
)
def test_other_kinds_of_table(kind, fill, row, tmp_path):
    (keys, wanted), sketch = KEYS["string"], Sketch()
    values = np.arange(10, dtype=np.float32).reshape(5, 2)[:, slice(2) if row else 0]
    attrs = {"value_shape": ShapeAttr(row)} if row else {}
    table = sketch.add(kind, key_dtype=STRING, value_dtype=dtypes.FLOAT32, **attrs)
    filled = sketch.add(fill, table, constant(sketch, keys), values)
    x, default = sketch.feed("x", STRING, (None,)), np.full(row, -1.0)
    y = sketch.add("LookupTableFindV2", table, x, default, after=[filled])
    check(sketch, y, [wanted], tmp_path / "a")


def test_a_table_in_a_loop(tmp_path):
    (keys, wanted), (values, default) = KEYS["string"], VALUES["int64"]
    types = INT, dtypes.INT64, STRING, dtypes.RESOURCE
    cond, body, sketch = Sketch(), Sketch(), Sketch()
    index, _, words, _ = map(cond.arg, types)
    holds = cond.add("Less", index, cond.add("Size", words))
    index, total, words, table = map(body.arg, types)
    word = body.add("GatherV2", words, index, 0)
    found = body.add("LookupTableFindV2", table, word, constant(body, default))
    results = [body.add("AddV2", index, 1), body.add("AddV2", total, found), words, table]
    start = constant(sketch, default), sketch.feed("x", STRING, (None,))
    calls = {"cond": FuncRef("cond"), "body": FuncRef("body"), "T": types}
    loop = sketch.add("While", 0, *start, add_table(sketch, keys, values), **calls)
    functions = cond.function("cond", [holds], [BOOL]), body.function("body", results, types)
    check(sketch, f"{loop}:1", [wanted, wanted[:1]], tmp_path / "a", *functions)


MOVES = {
    "identity": lambda s, x: s.add("Identity", x),
    "reshape": lambda s, x: s.add("Reshape", x, [-1]),
    "expand": lambda s, x: s.add("ExpandDims", x, 1),
    "slice": lambda s, x: s.add("Slice", x, [0, 1], [-1, 2]),
    "stride": lambda s, x: s.add("StridedSlice", x, [0, 2], [9, 0], [1, -1]),
    "tile": lambda s, x: s.add("Tile", x, [2, 2]),
    "equal": lambda s, x: s.add("Equal", x, constant(s, np.array(b"", object))),
    "gather columns": lambda s, x: s.add("GatherV2", x, [2, 0], 1),
    "select": lambda s, x: s.add(
        "SelectV2",
        MOVES["equal"](s, x),
        constant(s, strings("p", "q", "r")),
        constant(s, np.array(b"no", object)),
    ),
    "gather": lambda s, x: s.add("GatherV2", s.add("Reshape", x, [-1]), [[2, 0]], 0),
}


@pytest.mark.parametrize("name", MOVES)
def test_ops_on_strings(name, tmp_path):
    sketch, words = Sketch(), KEYS["string"][1].reshape(2, 3)
    y = MOVES[name](sketch, sketch.feed("x", STRING, (None, 3)))
    check(sketch, y, [words, words[:1]], tmp_path / "a")
