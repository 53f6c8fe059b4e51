import pytest
import wild_networks


@pytest.mark.parametrize("seed", range(90))
def test_random_networks_give_what_they_give_node_by_node(seed):
    wild_networks.check(seed)
