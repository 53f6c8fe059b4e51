import pytest
from networks import Network
from rewrites import swept

from pbconv.passes.idioms.activations import IDIOMS
from pbconv.passes.pipelines import SIMPLIFYING, TO_CHANNELS_LAST
from pbconv.passes.simplify.cleanup import merge_duplicates


@pytest.mark.parametrize("seed", range(20))
def test_the_portable_rules_keep_the_values_of_random_networks(seed):
    net = Network(seed).grow(9)
    sweeps = (*SIMPLIFYING, *IDIOMS), (*SIMPLIFYING, *TO_CHANNELS_LAST), [merge_duplicates]
    feeds = {"x": net.values(*net.shape)}
    swept(net, [net.tensors[-1], net.pick(*net.tensors)], *sweeps, feeds=feeds, tolerance=1e-4)
