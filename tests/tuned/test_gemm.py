import numpy as np
import pytest
from networks import assert_near, hands

from pbconv.base import blas, crew
from pbconv.tuned import gemm


def forms_used(form, stack, rows, taken, made, threads, monkeypatch, may_copy=True):
    """How often that form is made, for a product that is checked."""
    calls, make = [], getattr(gemm, form)
    monkeypatch.setattr(blas, "has_small_kernel", lambda: True)
    monkeypatch.setattr(gemm, "_is_worth_blas_threads", lambda *_: False)
    monkeypatch.setattr(gemm, form, lambda *args: calls.append(1) or make(*args))
    rng = np.random.default_rng(0)
    x, weights = (rng.normal(size=(*stack, *dims)) for dims in ((rows, taken), (taken, made)))
    out = np.full((*stack, rows, made), np.nan, "f")
    with hands(threads), crew.engaged():
        multiply = gemm.Weights(weights.astype, "f").multiplier(rows, taken, made, may_copy)
        multiply(x.astype("f"), out)
    assert_near(out, (x @ weights).astype("f"))
    return len(calls)


@pytest.mark.parametrize("seed", range(24))
def test_products_in_panels(seed, monkeypatch):
    stack, made = [(), (3,)][seed % 2], [7, 64, 96, 144, 160, 320][seed // 4]
    rows, taken = np.random.default_rng(seed).integers(1, 700, 2).tolist()
    assert forms_used("_by_panels", stack, rows, taken, made, seed % 3 + 1, monkeypatch)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("stack", [(), (4,)])
@pytest.mark.parametrize(("rows", "taken", "made"), [(49, 4608, 192), (33, 1000, 480)])
def test_products_in_slabs(rows, taken, made, stack, threads, monkeypatch):
    assert forms_used("_by_slabs", stack, rows, taken, made, threads, monkeypatch, False) == threads


@pytest.mark.parametrize(("rows", "taken"), [(200, 768), (20, 769)])
def test_many_rows_or_a_prime_depth_take_no_slabs(rows, taken, monkeypatch):
    assert not forms_used("_by_slabs", (), rows, taken, 256, 2, monkeypatch, False)
