"""The models that tools/make_saved_models.py made, and TensorFlow's results for them."""

import shutil
from pathlib import Path

import numpy as np
from recordings import assert_close

SAVED = Path(__file__).resolve().parent.parent / "testdata/saved"
STATELESS = ("same_names", "loops", "tables", "keras_model", "tf1_text", "checkpoint")


def recorded(name, side):
    with np.load(SAVED / name / "expected.npz") as arrays:
        found = {key.split(":")[1]: arrays[key] for key in arrays if key.startswith(side)}
    return {key: x.astype(object) if x.dtype.kind == "S" else x for key, x in found.items()}


def assert_recorded(model, name, renamed=None):
    """`renamed` gives the outputs whose names are not the recorded ones."""
    expected = {(renamed or {}).get(key, key): x for key, x in recorded(name, "out").items()}
    results = model.run(recorded(name, "in"))
    assert results.keys() == expected.keys()
    for key, value in expected.items():
        assert_close(results[key], value, name=key)


def copy_of(name, folder):
    return Path(shutil.copytree(SAVED / name, folder / name))
