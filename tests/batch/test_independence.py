"""Each row gets what the model gives for it alone, and ordinary models still run in batches."""

import json

import numpy as np
import pytest
from data_sets import of_text
from sketches import FLOAT, INT, STRING, Sketch

import pbconv
from pbconv.base import dtypes


def results(sketch, values, tmp_path, **options):
    text = "".join(json.dumps({"x": value}) + "\n" for value in values)
    rows = of_text(sketch.write(tmp_path), text, "in.jsonl", outputs=["y"], **options)
    return [row["y"] for row in rows]


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, run = [], pbconv.Model.run

    def counted(model, feeds, fetches):
        sizes.append(len(feeds["x"]))
        return run(model, feeds, fetches)

    monkeypatch.setattr(pbconv.Model, "run", counted)
    return sizes


@pytest.mark.parametrize("size", [None, 4])
def test_the_mean_of_the_batch(size, tmp_path):
    g = Sketch()
    x = g.feed("x", FLOAT, (size,))
    g.add("Sub", x, g.add("Mean", x, 0), name="y")
    assert results(g, [1, 2, 6], tmp_path) == [0, 0, 0]


def test_padding_to_the_longest_text_shows_only_in_a_late_batch(tmp_path):
    """As after TextVectorization, a row's share of real words depends on the longest."""
    g = Sketch()
    words = g.add("StringSplitV2", g.feed("x", STRING, (None,)), np.array(b" ", object))
    padded = g.add("SparseToDense", words, f"{words}:2", 1.0, 0.0)
    g.add("Mean", padded, 1, name="y")
    texts = ["aa bb"] * 13 + ["a b c d"] + ["aa bb"] * 2
    assert results(g, texts, tmp_path, batch=4) == [1] * 16


@pytest.mark.parametrize("shape", [(None,), None])
def test_a_dependence_that_one_late_row_sets_off(shape, tmp_path):
    """A batch is scaled down if it has a value above 1. Without a rank, nothing can be proven."""
    g = Sketch()
    x = g.feed("x", FLOAT, shape)
    g.add("RealDiv", x, g.add("Maximum", g.add("Max", x, 0), 1.0), name="y")
    values = [0.5, 0.25] * 9 + [0.5, 4] + [0.5, 0.25] * 2
    assert results(g, values, tmp_path, batch=4) == [min(x, 1) for x in values]


def test_a_dependence_that_shows_in_one_unremarkable_row(tmp_path):
    """Only the largest value of a batch is kept, and only two rows have anything to keep."""
    g = Sketch()
    x = g.feed("x", FLOAT, (None,))
    is_best = g.add("Cast", g.add("Equal", x, g.add("Max", x, 0)), DstT=FLOAT)
    g.add("Mul", is_best, g.add("Relu", x), name="y")
    values = [-x for x in range(1, 101)]
    values[40:42] = 3, 4
    assert results(g, values, tmp_path) == [max(x, 0) for x in values]


def test_a_proven_model_runs_each_row_once(batch_sizes, tmp_path):
    g = Sketch()
    g.add("Sum", g.feed("x", FLOAT, (None, 2)), 1, name="y")
    assert results(g, [[1, 2]] * 10, tmp_path, batch=4) == [3] * 10
    assert batch_sizes == [4, 4, 2]


def test_an_unproven_model_keeps_its_batches_while_rows_agree(batch_sizes, tmp_path):
    g = Sketch()
    g.add("Neg", g.feed("x", FLOAT, None), name="y")
    assert results(g, range(200), tmp_path, batch=100) == [-x for x in range(200)]
    assert batch_sizes.count(100) == 2
    assert 2 < len(batch_sizes) < 15


@pytest.mark.parametrize("size", [None, 2])
@pytest.mark.parametrize("batch", [None, 2])
def test_a_time_major_output(size, batch, tmp_path):
    g = Sketch()
    g.add("Transpose", g.feed("x", FLOAT, (size, 2)), [1, 0], name="y")
    rows = [[1, 2], [3, 4], [5, 6]]
    assert results(g, rows, tmp_path, batch=batch) == rows


@pytest.mark.parametrize("batch", [None, 1])
def test_an_output_of_varying_length(batch, tmp_path):
    """Together, the rows give as many values as there are rows."""
    g = Sketch()
    x = g.feed("x", FLOAT, (None, 2))
    g.add("GatherNd", x, g.add("Where", g.add("Greater", x, 0.0)), name="y")
    assert results(g, [[1, 0], [2, 3], [0, 0]], tmp_path, batch=batch) == [[1], [2, 3], []]


def test_a_fixed_batch_that_cannot_be_taken_apart_is_refused(tmp_path):
    g = Sketch()
    g.add("Sum", g.feed("x", FLOAT, (2, 2)), 0, name="y")
    with pytest.raises(pbconv.PbconvError, match="cannot tell which part"):
        results(g, [[1, 2], [3, 4]], tmp_path)


@pytest.mark.parametrize("workers", [None, 2])
def test_a_model_with_state_sees_each_row_once_and_in_order(workers, tmp_path):
    g = Sketch()
    table = g.add("MutableHashTableV2", key_dtype=INT, value_dtype=FLOAT, name="totals")
    added = g.add("Sum", g.feed("x", FLOAT, (None, None)), [0, 1])
    total = g.add("AddV2", g.add("LookupTableFindV2", table, 0, 0.0), added)
    g.add("Identity", total, "^" + g.add("LookupTableInsertV2", table, 0, total), name="y")
    assert results(g, [[1], [2, 2], [10]], tmp_path, workers=workers) == [1, 5, 15]


def test_a_seed_gives_the_same_values_however_the_work_is_divided(tmp_path):
    g = Sketch()
    shape = g.add("Shape", g.feed("x", INT, (None,)))
    g.add("RandomUniform", shape, dtype=dtypes.FLOAT32, name="y")
    first = results(g, [0] * 20, tmp_path, seed=1)
    assert len(set(first)) == 20
    assert results(g, [0] * 20, tmp_path, seed=1, workers=2, batch=3) == first
