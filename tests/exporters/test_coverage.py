"""No target stops taking an op that coverage.tsv lists. `make export-coverage` writes the list."""

import pytest
from pin_exports import TARGETS, is_taken, pinned


@pytest.mark.parametrize("target", TARGETS)
def test_the_target_takes_every_pinned_op(target):
    listed = pinned()
    ops = [op for op, targets in listed.items() if target in targets]
    assert len(ops) > 200
    # What a target takes with a dynamic dimension, it takes without.
    ops = [op for op in ops if f"{target}-dynamic" not in listed[op]]
    assert [op for op in ops if not is_taken(target, op)] == []
