import pytest
from networks import Network
from rewrites import swept

from pbconv.passes.canonical.idioms import IDIOMS
from pbconv.passes.simplify.cleanup import merge_duplicates
from pbconv.passes.standard import SIMPLIFYING, TO_CHANNELS_LAST


@pytest.mark.parametrize("seed", range(20))
def test_the_portable_rules_keep_the_values_of_random_networks(seed):
    net = Network(seed).grow(9)
    sweeps = (*SIMPLIFYING, *IDIOMS), (*SIMPLIFYING, *TO_CHANNELS_LAST), [merge_duplicates]
    feeds = {"x": net.values(*net.shape)}
    swept(net, [net.tensors[-1], net.pick(*net.tensors)], *sweeps, feeds=feeds, tolerance=1e-4)
