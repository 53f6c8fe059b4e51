"""Models in other processes, by the recipes in docs/dask.md."""

import multiprocessing
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
from command_line import DIGITS, MODEL

import pbconv

PAGE = (DIGITS.parent.parent / "docs/dask.md").read_text(encoding="utf-8")
DASK_RECIPE, POOL_RECIPE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def batch():
    with np.load(DIGITS / "batch.npz") as arrays:
        return np.split(arrays["image"], 4), arrays["probabilities"]


def test_the_dask_recipe(batch, tmp_path):
    parts, expected = batch
    for index, part in enumerate(parts):
        np.save(tmp_path / f"{index}.npy", part)
    np.save(tmp_path / "wrong.npy", np.zeros(3))
    (script := tmp_path / "score.py").write_text(DASK_RECIPE)
    done = subprocess.run([sys.executable, script, MODEL, tmp_path], capture_output=True, text=True)
    assert done.stdout == "Scored 20 items\n", done.stderr
    assert re.search("^wrong.npy: .*image", done.stderr, re.MULTILINE)
    scores = [np.load(tmp_path / f"{index}.scores.npy") for index in range(len(parts))]
    np.testing.assert_allclose(np.concatenate(scores), expected, atol=1e-5)


def test_the_pool_recipe(batch):
    parts, expected = batch
    exec(POOL_RECIPE, recipe := {})
    # As on Windows and macOS, the workers inherit nothing.
    spawn = multiprocessing.get_context("spawn")
    recipe["ProcessPoolExecutor"] = partial(ProcessPoolExecutor, mp_context=spawn)
    model = pbconv.load(MODEL, limits=pbconv.Limits(tensor_bytes=10**5))
    model.run({"image": parts[0]})  # Its plans must not get in the way.
    results = recipe["score_all"](model, [{"image": part} for part in parts])
    scores = [result["probabilities"] for result in results]
    np.testing.assert_allclose(np.concatenate(scores), expected, atol=1e-5)
    with pytest.raises(pbconv.PbconvError, match="tensor_bytes"):
        recipe["score_all"](model, [{"image": np.zeros((1000, 8, 8, 1))}])
