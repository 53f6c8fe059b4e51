import numpy as np
from sketches import FLOAT

from pbconv.kernel.facts import Fact
from pbconv.runtime.cache import MOST_EXACT_PLANS, ShapeCache


def plans_for(shapes):
    """The shape that each request's plan is for, and those of all the plans that were made."""
    made = []
    cache = ShapeCache([Fact(FLOAT)], lambda facts: made.append(facts[0].shape) or made[-1])
    return [cache.get([np.empty(shape)]) for shape in shapes], made


def test_new_lengths_share_one_plan():
    assert plans_for([(1, length) for length in range(8, 68)])[1] == [(1, 8), (1, None)]


def test_a_length_that_comes_often_gets_its_own_plan():
    used, _ = plans_for([(1, 8), (1, 9), (1, 7), (1, 9), (1, 9)])
    assert used == [(1, 8), *[(1, None)] * 3, (1, 9)]


def test_a_length_that_comes_seldom_does_not():
    assert plans_for([(1, length) for length in range(8, 28)] * 9)[1] == [(1, 8), (1, None)]


def test_a_few_batch_sizes_get_their_own_plans_at_once():
    exact = [(size, 8) for size in range(1, MOST_EXACT_PLANS + 1)]
    assert plans_for([(size, 8) for size in range(1, 20)] * 2)[1] == [*exact, (None, 8)]


def test_the_general_plan_is_made_again_for_a_shape_that_it_does_not_cover():
    used, _ = plans_for([(1, 8), (1, 9), (2, 8), (2, 9), (1, 7, 7)])
    assert used == [(1, 8), (1, None), (2, 8), (None, None), None]
