"""Random graphs that move sizes and the batch about, run at several sizes.

PBCONV_AXIS_SEEDS=5000 tries more.
"""

import os
import random

import numpy as np
import pytest
from sketches import FLOAT, INT, Sketch
from soundness import Subject

from pbconv.base import dtypes

SEEDS = int(os.environ.get("PBCONV_AXIS_SEEDS", "100"))
SHAPES = {"x": (FLOAT, (None, None, 4)), "y": (FLOAT, (None, None, 4))}


def grown(chance):
    g = Sketch()
    tensors = [(g.feed(name, *pair), 3) for name, pair in SHAPES.items()]

    def size():
        x, rank = chance.choice(tensors)
        found = g.add("GatherV2", g.add("Shape", x), chance.randrange(rank), 0)
        if chance.random() < 0.3:
            op = chance.choice(
                ["AddV2", "Sub", "Mul", "FloorDiv", "FloorMod", "Minimum", "Maximum"]
            )
            return g.add(op, found, size() if chance.random() < 0.4 else chance.randint(1, 3))
        return found

    def vector(count, *numbers):
        return g.add("Pack", *[chance.choice([size, size, *numbers])() for _ in range(count)])

    def step(x, rank):
        axis = chance.randrange(rank)
        other = chance.choice([t for t, r in tensors if r == rank])
        kind = chance.randrange(17)
        if kind == 0:
            return g.add("Mul", x, chance.choice(tensors[:2])[0]), max(rank, 3)
        if kind == 1:
            return g.add("Transpose", x, chance.sample(range(rank), rank)), rank
        if kind in (2, 3):
            sizes = [chance.choice([size, size, lambda: 2])() for _ in range(chance.randrange(3))]
            sizes.insert(chance.randint(0, len(sizes)), -1)
            return g.add("Reshape", x, g.add("Pack", *sizes)), len(sizes)
        if kind == 4:
            return g.add("Sum", x, axis, keep_dims=True), rank
        if kind == 5:
            return g.add("ConcatV2", x, other, axis), rank
        if kind == 6:
            ends = [vector(axis + 1, lambda: 1, lambda: -1, lambda: -2) for _ in range(2)]
            steps = [1] * axis + [chance.choice([1, 1, 2, -1])]
            masks = {
                f"{end}_mask": (1 << axis + chance.randrange(2)) - 1 for end in ("begin", "end")
            }
            return g.add("StridedSlice", x, *ends, steps, **masks), rank
        if kind == 7:
            times = [1] * rank
            times[axis] = chance.choice([2, size()])
            return g.add("Tile", x, g.add("Pack", *times)), rank
        if kind == 8:
            return g.add("AddV2", x, g.add("Fill", vector(rank, *[lambda: 1] * 3), 1.0)), rank
        if kind == 9:
            return g.add("Mul", x, g.add("Cast", size(), DstT=FLOAT)), rank
        if kind == 10:
            return g.add("GatherV2", x, g.add("Range", 0, size(), 1), axis), rank
        if kind == 11:
            return g.add("Cumsum", x, axis), rank
        if kind == 12:
            grow = chance.random() < 0.5

            def body(i, x, limit, one):
                after = g.add("ConcatV2", x, x, g.const(axis, [i])) if grow else g.add("Tanh", x)
                return g.add("AddV2", i, one), after

            def going(i, x, limit, one):
                return g.add("Less", i, limit)

            limit = g.add("Minimum", size(), 2)
            return g.tf1_loop(f"f{len(g.nodes)}", [0, x], [limit, 1], going, body)[1], rank
        if kind == 13:
            total = g.add("Cast", g.add("Sum", x, list(range(rank))), DstT=INT)
            is_large = g.add("Greater", chance.choice([size(), total]), 1)
            sides = g.add("Switch", x, is_large), g.add("Switch", other, is_large)
            return g.add("Merge", g.add("Neg", sides[0]), f"{sides[1]}:1"), rank
        if kind == 14:  # Without squeeze_dims, the rank is lost.
            return g.add("Reshape", g.add("Squeeze", x), [-1]), 1
        if kind == 15:
            shapes = [chance.choice([-1, [-1] * rank, g.add("Shape", x)]) for _ in range(2)]
            held = g.add("TensorListReserve", shapes[0], 2, element_dtype=FLOAT)
            for index, element in enumerate([other, x][: chance.randrange(3)]):
                held = g.add("TensorListSetItem", held, index, element)
            index = chance.randrange(2)
            return g.add("TensorListGetItem", held, index, shapes[1], element_dtype=FLOAT), rank
        places = g.add("Where", g.add("Greater", x, 0.0))
        shape = g.add("Shape", chance.choice([x, other]), out_type=dtypes.INT64)
        values = g.add("Unique", g.add("Cast", g.add("GatherNd", x, places), DstT=INT))
        values = g.add("GatherV2", g.add("Cast", values, DstT=FLOAT), f"{values}:1", 0)
        return g.add("SparseToDense", places, shape, values, 0.0), rank

    for _ in range(chance.randint(1, 3)):
        tensors.append(step(*chance.choice([tensors[-1], tensors[-1], tensors[0]])))
    return g, [name for name, _ in tensors[-1:]]


def check(seed):
    """Gives whether the items were proven independent in a graph that ran."""
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    g, fetches = grown(chance)
    subject = Subject(g.wire(), SHAPES, fetches)
    found, ran = subject.analysis.independence({"x": 0, "y": 0}), False
    for _ in range(4):
        batch, n = chance.randint(1, 4), chance.randint(1, 4)
        other = chance.choice([batch, batch, 1]), chance.choice([n, n, 1, 2])
        shapes = {"x": (batch, n, 4), "y": (*other, 4)}
        feeds = {name: numbers.normal(size=x).astype(np.float32) for name, x in shapes.items()}
        if (results := subject.run(feeds)) is not None:
            subject.check_shapes(feeds, results)
            if found.proven and other[0] == batch:
                subject.check_items(found, feeds, results)
                ran = True
    return ran


@pytest.mark.parametrize("start", range(0, SEEDS, 50))
def test_claims_hold_at_every_size(start):
    proven = 0
    for seed in range(start, start + 50):
        try:
            proven += check(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
    assert proven >= 5
