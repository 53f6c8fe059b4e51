import pickle
import random

import numpy as np

from pbconv.base import dtypes
from pbconv.ops.state.list_values import TensorList


def test_every_version_of_a_list_keeps_its_elements():
    chance = random.Random(0)
    versions = [(TensorList(dtypes.INT64, (), np.arange(3, dtype=np.int64)), [0, 1, 2])]
    for step in range(3000):
        actual, expected = chance.choice(versions[-chance.choice([1, 1, 1, 3, 200]) :])
        index = chance.randrange(-1, len(expected) + 1)
        if index >= 0:
            changed = [*expected[:index], step, *expected[index + 1 :]]
            versions.append((actual.changed(index, np.array(step)), changed))
        elif expected:
            versions.append((actual.changed(len(expected) - 1, None), expected[:-1]))
        actual, expected = chance.choice(versions[-chance.choice([2, 5, 200]) :])
        assert [actual.get(i) for i in range(actual.length)] == expected
    for actual, expected in versions[::50]:
        assert pickle.loads(pickle.dumps(actual)).items() == expected
