"""Recorded cases cannot hold random values, so distributions and seeding are tested here."""

import pickle

import numpy as np
import pytest
from scipy import stats

import pbconv
from pbconv.base import dtypes
from pbconv.formats.graphdef import encode_graph
from pbconv.graph import Graph, Node, Ref, Tensor

COUNT = 20_000
SHAPE = np.array([COUNT], np.int32)


def load(op, *inputs, load_seed=1, **attrs):
    """Two like nodes, `a` and `b`."""
    nodes = [Node(f"in{i}", "Const", (), {"value": Tensor(x)}) for i, x in enumerate(inputs)]
    refs = tuple(Ref(node.name) for node in nodes)
    nodes += [Node(name, op, refs, attrs) for name in "ab"]
    graph = encode_graph(Graph({node.name: node for node in nodes}))
    return pbconv.load(graph, seed=load_seed)


def draw(model, name="a"):
    return model.run({}, [name])[name]


def uniform(**options):
    return load("RandomUniform", SHAPE, dtype=dtypes.FLOAT32, **options)


@pytest.mark.parametrize("dtype", [dtypes.FLOAT32, dtypes.FLOAT64, dtypes.FLOAT16], ids=str)
@pytest.mark.parametrize(
    ("op", "distribution"),
    [
        ("RandomUniform", stats.uniform()),
        ("RandomStandardNormal", stats.norm()),
        ("TruncatedNormal", stats.truncnorm(-2, 2)),
    ],
)
def test_continuous_distributions(op, distribution, dtype):
    values = draw(load(op, SHAPE, dtype=dtype))
    assert values.dtype == dtype.numpy
    assert stats.kstest(values.astype(float), distribution.cdf).pvalue > 0.001


@pytest.mark.parametrize("dtype", [dtypes.FLOAT16, dtypes.BFLOAT16], ids=str)
def test_narrow_uniform_values_never_round_up_to_one(dtype):
    assert draw(load("RandomUniform", SHAPE, dtype=dtype)).astype(float).max() < 1


def test_integers_are_equally_likely():
    values = draw(load("RandomUniformInt", SHAPE, np.array(-2), np.array(5)))
    found, counts = np.unique(values, return_counts=True)
    assert found.tolist() == list(range(-2, 5))
    assert stats.chisquare(counts).pvalue > 0.001


def test_gamma_and_poisson_follow_each_parameter():
    parameters = np.array([0.5, 7.0])
    for column, alpha in zip(draw(load("RandomGamma", SHAPE, parameters)).T, parameters):
        assert stats.kstest(column, stats.gamma(alpha).cdf).pvalue > 0.001
    counts = draw(load("RandomPoissonV2", SHAPE, parameters))
    np.testing.assert_allclose([counts.mean(0), counts.var(0)], [parameters] * 2, rtol=0.05)


def test_multinomial_follows_the_softmax_of_each_row():
    chances = np.array([[0.1, 0.2, 0.7], [0.5, 0.25, 0.25]])
    rows = draw(load("Multinomial", np.log(chances) + 1000, SHAPE[0]))
    for row, expected in zip(rows, chances):
        assert stats.chisquare(np.bincount(row), expected * COUNT).pvalue > 0.001


def test_shuffle_keeps_rows_whole_and_reaches_every_order():
    model = load("RandomShuffle", np.array([[0, 0], [1, 1], [2, 2]]))
    results = np.array([draw(model) for _ in range(300)])
    assert (results[..., 0] == results[..., 1]).all()
    orders, counts = np.unique(results[..., 0], axis=0, return_counts=True)
    assert len(orders) == 6
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_seed_repeats_the_sequence_of_runs():
    first, second = uniform(), uniform()
    runs = [draw(first), draw(first)]
    assert not np.array_equal(*runs)
    np.testing.assert_array_equal(runs, [draw(second), draw(second)])
    assert not np.array_equal(runs[0], draw(uniform(load_seed=2)))


def test_like_nodes_are_independent():
    a, b = uniform().run({}, ["a", "b"]).values()
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.03


def test_without_any_seed_each_load_differs():
    assert not np.array_equal(draw(uniform(load_seed=None)), draw(uniform(load_seed=None)))


def test_seed_attrs_alone_fix_the_values():
    a, b = (draw(uniform(load_seed=None, seed=-3, seed2=4), name) for name in "ab")
    np.testing.assert_array_equal(a, b)
    assert not np.array_equal(a, draw(uniform(load_seed=None, seed=-3, seed2=5)))


def test_a_pickled_model_goes_on_where_it_was():
    model = uniform()
    draw(model)
    np.testing.assert_array_equal(draw(pickle.loads(pickle.dumps(model))), draw(model))
