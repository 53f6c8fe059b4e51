"""Every recorded case that ONNX can express, run in ONNX Runtime against TensorFlow's results.

Each is fed in one of three ways. `make check-onnx` tries all three, and every opset.
"""

import os
from collections import Counter, defaultdict

import numpy as np
import pytest
from onnx_files import FEEDINGS, check_recording
from recorded_graphs import cases_with

from pbconv.exporters.onnx.opsets import DEFAULT_OPSET, OLDEST_OPSET, runtime_has
from pbconv.exporters.onnx.table import ONNX

IS_THOROUGH = bool(os.environ.get("PBCONV_THOROUGH"))
OPSETS = [opset for opset in range(OLDEST_OPSET, 40) if runtime_has(opset)]


def is_known_to_differ(case, feeding):
    """The differences that docs/onnx.md lists, and feedings that make no sense."""
    ops, first = case.ops(), next(iter(case.feeds.values()), np.zeros(0))
    if "MaxPool" in ops and first.dtype.kind == "f":
        return not np.isfinite(first).all()
    if "Cumsum" in ops:
        return first.dtype == np.float16 and case.tolerance == 0
    if "StringToNumber" in ops:
        return any(b"e999" in text for text in first.ravel())
    if ops & {"RandomUniform", "RandomStandardNormal"}:
        return True
    if feeding != "open":
        return False
    # These may not look at indices into nothing.
    return ops & {"Gather", "GatherV2"} and not first.size


GROUPS = defaultdict(list)
for recording in cases_with():
    GROUPS[recording.name.split("-")[0]].append(recording)


@pytest.mark.parametrize("group", GROUPS)
def test_gives_tensorflows_results(group, tmp_path):
    outcomes = Counter()
    for at, case in enumerate(GROUPS[group]):
        usual = "floats" if at % 2 == 0 else ("open", "all")[at // 2 % 2]
        for feeding in FEEDINGS if IS_THOROUGH else [usual]:
            opset = OPSETS[at % len(OPSETS)] if IS_THOROUGH or at % 3 == 2 else DEFAULT_OPSET
            if not is_known_to_differ(case, feeding):
                outcomes[check_recording(case, feeding, tmp_path / "case.onnx", opset)] += 1
    assert not [why for why in outcomes if why and "checker" in why]
    # The recorded cases of these have complex numbers, or tables that change as they run.
    is_beyond_onnx = group == "ConjugateTranspose" or "MutableHashTable" in group
    if group in ONNX.lowerings and outcomes and not is_beyond_onnx:
        assert outcomes[None], f"no case of {group} is exported: {list(outcomes)}"
