import numpy as np
import pytest
from networks import assert_near

from pbconv.base import blas
from pbconv.tuned import gemm


@pytest.mark.parametrize("seed", range(24))
def test_products_in_panels(seed, monkeypatch):
    cuts, by_panels = [], gemm._by_panels
    monkeypatch.setattr(blas, "has_small_kernel", lambda: True)
    monkeypatch.setattr(gemm, "_by_panels", lambda *args: cuts.append(1) or by_panels(*args))
    rng = np.random.default_rng(seed)
    stack, made = [(), (3,)][seed % 2], [7, 64, 96, 144, 160, 320][seed // 4]
    rows, taken = rng.integers(1, 700, 2).tolist()
    x, weights = (rng.normal(size=(*stack, *dims)) for dims in ((rows, taken), (taken, made)))
    out = np.full((*stack, rows, made), np.nan, "f")
    with blas.bounded(1):
        gemm.Weights(lambda: weights.astype("f")).multiplier(rows, taken, made)(x.astype("f"), out)
    assert_near(out, (x @ weights).astype("f"))
    assert cuts
