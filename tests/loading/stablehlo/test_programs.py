"""A seeded slice of `make check-jax`: translated programs give JAX's results."""

import pytest

pytest.importorskip("jax")

from jax_programs import FAMILIES, Draw, check


@pytest.mark.parametrize("family", FAMILIES)
def test_results_are_jaxs(family):
    programs = list(FAMILIES[family](Draw(0)))
    assert programs
    for program in programs[:: 1 if len(programs) < 5 else 3]:
        check(program)
