"""Cases whose results come from TensorFlow 2.8 and its Addons, which `make goldens` installs."""

import os
import pickle
import subprocess
from functools import cache
from pathlib import Path

import numpy as np


@cache
def _process():
    script = Path(__file__).parent.with_name("older_tensorflow.py")
    command = [os.environ["OLDER_TENSORFLOW"], str(script)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def older(case):
    def reference(*arrays):
        packed = [(x.dtype.name, x.shape, x.ravel().tolist()) for x in arrays]
        pickle.dump((case.graph, dict(zip(case.feeds, packed)), case.fetches), _process().stdin)
        _process().stdin.flush()
        answer = pickle.load(_process().stdout)
        if isinstance(answer, str):
            raise ValueError(answer)
        return [np.array(values, dtype).reshape(shape) for dtype, shape, values in answer]

    return case.computed_by(reference)
