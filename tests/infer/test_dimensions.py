import pickle
import random

import numpy as np
import pytest
from sketches import FLOAT, INT, STRING, Sketch, float_function
from soundness import Subject

import pbconv
from pbconv.base import dtypes
from pbconv.graph import ShapeAttr
from pbconv.infer.symbolic import expressions
from pbconv.infer.symbolic.expressions import Symbol, highest, lowest, substituted
from pbconv.infer.symbolic.sizes import fitting_sizes
from pbconv.kernel import registry

ROWS = (FLOAT, (None, 4))


def subject(g, fetch, *functions, **shapes):
    return Subject(g.wire(*functions), shapes, [fetch])


def size(g, x, axis=0):
    return g.add("GatherV2", g.add("Shape", x), axis, 0)


def test_expressions_and_their_bounds_agree_with_integers():
    chance = random.Random(0)
    symbols = [Symbol(1, 1, name="a"), Symbol(2, 0, 5, name="b")]
    ways = ["{} + {}", "{} - {}", "{} * {}", "max({}, {})", "min({}, {})", "{} // 2", "{} % 3"]

    def text(depth):
        if not depth:
            return chance.choice("aab123")
        return f"({chance.choice(ways).format(text(depth - 1), text(chance.randrange(depth)))})"

    names = {"max": expressions.maximum, "min": expressions.minimum}
    for _ in range(300):
        formula = text(4)
        found = eval(formula, names | {symbol.name: symbol.size for symbol in symbols})
        for a, b in ((1, 0), (2, 5), (7, 3), (12, 1)):
            real = eval(formula, {"a": a, "b": b})
            assert substituted(found, dict(zip(symbols, (a, b))).get) == real, formula
            assert eval(str(found), {"a": a, "b": b}) == real, formula
            assert lowest(found) <= real <= highest(found), formula


def test_the_bounds_of_nested_windows_take_few_steps(monkeypatch):
    samples = frames = Symbol(1, 1).size
    for _ in range(7):
        frames = expressions.maximum(frames - 1, 0) // 2
    calls = []
    monkeypatch.setattr(expressions, "lowest", lambda size: calls.append(size) or lowest(size))
    assert lowest(frames * samples) == 0
    assert len(calls) < 200


def decoder():
    g = Sketch()
    shapes = {"x": (None, None, 4), "cache": (2, None, None, 4), "mask": (None, None, None)}
    x, cache, mask = (g.feed(name, FLOAT, shape) for name, shape in shapes.items())
    keys = g.add("ConcatV2", g.add("GatherV2", cache, 0, 0), x, 1)
    g.add("AddV2", g.add("BatchMatMulV2", x, keys, adj_y=True), mask, name="scores")
    return g


def test_inspect_names_a_decoders_sizes_and_finds_its_batch(tmp_path):
    summary = pbconv.inspect(decoder().write(tmp_path))
    assert {x["name"]: x["dims"] for x in summary["inputs"] + summary["outputs"]} == {
        "x": ["batch", "n", 4],
        "cache": [2, "batch", "m", 4],
        "mask": ["batch", "n", "n + m"],
        "scores": ["batch", "n", "n + m"],
    }
    assert summary["outputs"][0]["shape"] == [None] * 3
    assert summary["batch"]["independent"]
    assert summary["batch"]["input_axes"] == {"x": 0, "cache": 1, "mask": 0}
    assert "float32[batch, n, n + m]" in repr(summary)


def test_the_run_line_works_for_a_decoder(tmp_path):
    words = pbconv.inspect(decoder().write(tmp_path))["run"].split()
    pairs = (word.split("=") for word in words if "=" in word)
    feeds = {name: np.ones([*map(int, sizes.split(","))], np.float32) for name, sizes in pairs}
    assert decoder().load().run(feeds)["scores"].shape == feeds["mask"].shape


def test_specs_have_names_beside_their_shapes():
    spec = decoder().load().outputs[0]
    assert spec.shape == (None,) * 3
    assert pickle.loads(pickle.dumps(spec)).dims == spec.dims == ("batch", "n", "n + m")


def test_sizes_that_only_broadcast_are_not_forced_to_be_equal():
    g = Sketch()
    x, y = g.feed("x", *ROWS), g.feed("y", *ROWS)
    added, joined = g.add("AddV2", x, y), g.add("ConcatV2", x, y, 1)
    assert len(set(subject(g, added, x=ROWS, y=ROWS).dims.input_shapes)) == 2
    assert len(set(subject(g, joined, x=ROWS, y=ROWS).dims.input_shapes)) == 1


def test_a_mask_in_its_tokens_shape_is_named_like_them_but_not_forced_to_be():
    g, grid = Sketch(), (FLOAT, (None, None))
    x, mask = g.feed("x", *grid), g.feed("mask", *grid)
    shaped = g.add("Reshape", mask, g.add("Pack", size(g, x), 1, size(g, x, 1)))
    found = subject(g, shaped, x=grid, mask=grid)
    assert len(set(found.analysis.dims.input_shapes)) == 1
    assert len(set(found.dims.input_shapes)) == 2


def test_a_branch_forces_nothing():
    def halves(body, x):
        return body.add("Reshape", x, [2, 4])

    g = Sketch()
    x = g.feed("x", *ROWS)
    chosen = g.choose(g.add("Equal", size(g, x), 2), x, "halves", "same")
    found = subject(g, chosen, float_function("halves", halves), float_function("same"), x=ROWS)
    assert not isinstance(found.dims.input_shapes[0][0], int)
    assert not found.analysis.independence({"x": 0}).proven


def test_a_window_sets_a_lower_bound():
    g, audio = Sketch(), (FLOAT, (None, 1, None, 1))
    kernel = np.ones((1, 400, 1, 2))
    frames = g.add("Conv2D", g.feed("x", *audio), kernel, strides=(1, 1, 320, 1), padding="VALID")
    found = subject(g, frames, x=audio).analysis
    assert found.dims.names(found.function.results[0])[2] == "(n - 400) // 320 + 1"
    assert fitting_sizes(found.dims) == [(1, 1, 400, 1)]


def test_a_made_up_sound_has_several_frames_and_a_mask_as_long(tmp_path):
    g, kernel = Sketch(), np.ones((1, 400, 1, 2))
    x, mask = (g.feed(name, FLOAT, (None, None)) for name in ("x", "mask"))
    image = g.add("ExpandDims", g.add("ExpandDims", x, 1), 3)
    frames = g.add("Conv2D", image, kernel, strides=(1, 1, 320, 1), padding="VALID")
    g.add("Mul", frames, g.add("Sum", mask, [0, 1]))
    line = pbconv.inspect(g.write(tmp_path))["run"]
    assert "x=1,3200" in line
    assert "mask=1,3200" in line


def written(g, x):
    handle = g.add("VarHandleOp", dtype=FLOAT, shape=ShapeAttr(None), shared_name="v")
    return g.add("Identity", x, after=[g.add("AssignVariableOp", handle, x, dtype=FLOAT)])


def own_entry(g, x):
    places = g.add(
        "Pack", g.add("Range", 0, size(g, x), 1), g.add("ArgMax", x, 1, output_type=INT), axis=1
    )
    return g.add("GatherNd", x, places)


def rows_again(g, x):
    halves = g.add("Transpose", g.add("Reshape", x, [-1, 2]), [1, 0])
    return g.add("Reshape", g.add("Tanh", halves), g.add("Pack", 2, size(g, x), 2))


def normalized_in_training(g, x):
    ones, none = np.ones(4), np.zeros(0)
    return g.add("FusedBatchNormV3", g.add("Reshape", x, [-1, 1, 1, 4]), ones, ones, none, none)


def cut_to_the_longest(g, x):
    longest = g.add("Max", g.add("ArgMax", x, 1, output_type=INT), 0)
    return g.add("Sum", g.add("Slice", x, [0, 0], g.add("Pack", -1, longest)), 1)


def scattered(g, x):
    return g.add("TensorScatterAdd", x, g.add("ExpandDims", g.add("ArgMax", x, 1), 1), x)


def batch_major_cudnn(g, x):
    """Its kernel reads the states as if they were time-major."""
    state, lengths = g.add("Reshape", x, [-1, 2, 2]), g.add("ArgMax", x, 1, output_type=INT)
    settings = {"rnn_mode": "rnn_tanh", "time_major": False, "is_training": False}
    return g.add("CudnnRNNV3", state, state, state, np.ones(24), lengths, **settings)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g, x: g.add("Softmax", x), 0),
        (rows_again, 1),
        (own_entry, 0),
        (lambda g, x: g.add("Fill", g.add("Pack", 3, size(g, x)), 1.0), 1),
        (lambda g, x: g.add("Sub", x, g.add("Mean", x, 0)), "mixes the items"),
        (lambda g, x: g.add("Reshape", x, [4, -1]), "mixes the items"),
        (lambda g, x: g.add("MatMul", x, x, transpose_b=True), "mixes the items"),
        (lambda g, x: g.add("GatherV2", x, g.add("ArgMax", x, 1), 0), "mixes the items"),
        (lambda g, x: g.add("Reshape", x, [-1, 2]), "has several rows for each item"),
        (lambda g, x: g.add("AddV2", x, np.ones((3, 4))), "ties the batch"),
        (lambda g, x: g.add("Mul", x, g.add("Cast", size(g, x), DstT=FLOAT)), "as a number"),
        (lambda g, x: g.add("Range", 0, size(g, x), 1), "positions"),
        (lambda g, x: g.add("RandomUniform", g.add("Shape", x), dtype=FLOAT), "is random"),
        (written, "state"),
        (normalized_in_training, "mixes the items"),
        (cut_to_the_longest, "mixes the items"),
        (scattered, "not known"),
        (batch_major_cudnn, "not known"),
    ],
)
def test_the_batch_axis_or_the_obstacle(build, expected):
    g = Sketch()
    found = subject(g, build(g, g.feed("x", *ROWS)), x=ROWS)
    answer = found.analysis.independence()
    if isinstance(expected, str):
        assert expected in answer.obstacle.reason
        return
    assert answer.proven
    assert answer.outputs == [expected]
    feeds = {"x": np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)}
    found.check_items(answer, feeds, found.run(feeds))


def test_a_shared_input_that_may_have_one_row_or_one_for_each_item():
    g = Sketch()
    total = g.add("AddV2", g.feed("x", *ROWS), g.feed("y", *ROWS))
    found = subject(g, total, x=ROWS, y=ROWS).analysis
    assert found.independence({"x": 0, "y": 0}).proven
    assert not found.independence({"x": 0}).proven


def test_a_users_kernel_may_mix_the_items(monkeypatch):
    builtin = registry.find("Relu")
    monkeypatch.setitem(registry._ops, "Relu", builtin)  # Both are put back afterwards.
    monkeypatch.setitem(registry.USER_OPS, "Relu", builtin)
    g = Sketch()
    y = g.add("Relu", g.feed("x", *ROWS))
    pbconv.register_op("Relu")(lambda x, **attrs: x - x.mean())
    assert not subject(g, y, x=ROWS).analysis.independence().proven


def words(g, x):
    split = g.add("StringSplitV2", x, np.array(b" ", object))
    return split, g.add("StringToHashBucketFast", f"{split}:1", num_buckets=5)


def item_of(g, indices):
    masks = {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}
    return g.add("Cast", g.add("StridedSlice", indices, [0, 0], [0, 1], [1, 1], **masks), DstT=INT)


def embedded(g, x, fill=True):
    indices, ids = words(g, x)
    if fill:
        zero = g.add("Cast", 0, DstT=dtypes.INT64)
        indices = g.add("SparseFillEmptyRows", indices, ids, f"{indices}:2", zero)
        ids = f"{indices}:1"
    unique = g.add("Unique", ids)
    rows = g.add("GatherV2", np.arange(10.0).reshape(5, 2), unique, 0)
    return g.add("SparseSegmentMean", rows, f"{unique}:1", item_of(g, indices))


def vectorized(g, x, length=3):
    indices, ids = words(g, x)
    lengths = g.add("Bincount", item_of(g, indices), size(g, x), np.zeros(0, int))
    splits = g.add("ConcatV2", [0], g.add("Cumsum", lengths, 0), 0)
    zero, forms = g.add("Cast", 0, DstT=dtypes.INT64), {"row_partition_types": ("ROW_SPLITS",)}
    return g.add("RaggedTensorToTensor", [-1, length], ids, zero, splits, **forms)


@pytest.mark.parametrize(
    ("build", "is_proven"),
    [
        (embedded, True),
        (lambda g, x: embedded(g, x, fill=False), False),
        (vectorized, True),
        (lambda g, x: vectorized(g, x, -1), False),
        (lambda g, x: words(g, x)[1], False),
    ],
)
def test_sparse_and_ragged_text(build, is_proven):
    g, texts = Sketch(), (STRING, (None,))
    found = subject(g, build(g, g.feed("x", *texts)), x=texts)
    answer = found.analysis.independence()
    assert answer.proven == is_proven
    if is_proven:
        feeds = {"x": np.array([b"a b a", b"", b"c d e f g", b"b", b""], object)}
        found.check_items(answer, feeds, found.run(feeds))


def test_a_table_that_is_written_is_state():
    g, keys = Sketch(), (dtypes.INT64, (None,))
    x = g.feed("x", *keys)
    table = g.add("MutableHashTable", key_dtype=dtypes.INT64, value_dtype=dtypes.INT64)
    after = g.add("Identity", x, after=[g.add("LookupTableInsert", table, x, x)])
    assert "state" in subject(g, after, x=keys).analysis.independence().obstacle.reason


def test_sizes_that_would_take_a_huge_formula_stay_unknown(tmp_path):
    g = Sketch()
    padded = g.add("Pad", g.feed("x", FLOAT, (None,) * 30), [[1, 1]] * 30)
    g.add("Reshape", padded, [-1])
    assert pbconv.inspect(g.write(tmp_path))["outputs"][0]["dims"] == [None]


def listed(g, element_shape):
    return g.add("TensorListReserve", element_shape, 2, element_dtype=FLOAT)


def of_unknown_rank(g, x):
    return g.add("Reshape", g.add("Squeeze", x), [-1])


def shape_of_a_list(g, x):
    shape = g.add("TensorListElementShape", listed(g, g.add("Shape", x)), shape_type=INT)
    return g.add("Fill", shape, 1.0)


def unset_element(g, x):
    one = g.add("TensorListSetItem", listed(g, -1), 0, np.ones((1, 4)))
    return g.add("TensorListGetItem", one, 1, g.add("Shape", x), element_dtype=FLOAT)


def elements_of_two_sizes(g, x):
    first = g.add("TensorListSetItem", listed(g, -1), 0, x)
    both = g.add("TensorListSetItem", first, 1, g.add("Reshape", x, [-1, 2]))
    return g.add("TensorListGetItem", both, 0, -1, element_dtype=FLOAT)


def through_an_old_array(g, x):
    array = g.add("TensorArrayV2", 1, dtype=FLOAT)
    flow = g.add("TensorArrayWriteV2", array, 0, x, 0.0)
    return g.add("TensorArrayConcatV2", array, flow, dtype=FLOAT)


@pytest.mark.parametrize(
    "build",
    [of_unknown_rank, shape_of_a_list, unset_element, elements_of_two_sizes, through_an_old_array],
)
def test_a_size_that_hides_the_batch_size_is_not_taken_for_a_constant(build):
    g = Sketch()
    x = g.feed("x", *ROWS)
    count = g.add("Cast", size(g, build(g, x)), DstT=FLOAT)
    found = subject(g, g.add("Mul", x, count), x=ROWS)
    assert not found.analysis.independence().proven
