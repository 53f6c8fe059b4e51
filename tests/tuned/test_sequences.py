import numpy as np
import pytest
from networks import assert_near

from pbconv import PbconvError
from pbconv.ops.nn.sequences import gru, lstm
from pbconv.tuned import sequences
from pbconv.tuned.sequences import Gru, Lstm

KINDS = ["lstm", "gru", "gru with the reset last"]


def both(kind, steps, batch, cells=80, shift=0):
    """The tuned kernel with its arguments, and what the plain one gives."""
    rng, rows = np.random.default_rng(0), cells * (4 if kind == "lstm" else 3)
    shapes = [(steps, batch, 5), (rows, 5), (rows, cells), (2 * rows,), *[(batch, cells)] * 2]
    x, w, r, b, h, c = (rng.normal(size=shape).astype("f") / 4 for shape in shapes)
    b[cells : 2 * cells] += shift
    if kind == "lstm":
        return Lstm.of(w, r, b), (x, h, c), lstm(x, w, r, b, h, c)
    is_last = kind != "gru"
    return Gru.of(w, r, b, is_last), (x, h), gru(x, w, r, b, h, linear_before_reset=is_last)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("steps", "batch"), [(7, 1), (7, 3), (7, 9), (0, 2), (2, 0)])
def test_a_sequence_gives_what_the_plain_kernel_gives(kind, steps, batch, monkeypatch):
    monkeypatch.setattr(sequences, "_MOST_HOISTED_VALUES", 2000)
    kernel, args, expected = both(kind, steps, batch)
    for found, wanted in zip(kernel(*args), expected, strict=True):
        assert_near(found, wanted)


def test_an_output_gate_that_is_almost_shut_is_accurate():
    kernel, args, expected = both("lstm", 3, 2, shift=-50)
    assert np.abs(expected[0]).max() < 1e-18
    assert_near(kernel(*args)[0], expected[0], 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_of_another_batch_size_is_refused(kind):
    kernel, (x, *states), _ = both(kind, 3, 2)
    with pytest.raises(PbconvError, match="shape of a state"):
        kernel(x[:, :1], *states)
