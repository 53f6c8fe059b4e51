import numpy as np
import pytest
from networks import Network, assert_same_as_plain, eager_bands, hands, labels

import pbconv
from pbconv.runtime import branches
from pbconv.tuned.pools import Pool


@pytest.fixture
def jobs(monkeypatch):
    """For each join whose branches are shared, how many steps each thread takes."""
    found, shared = [], branches._shared

    def record(join, dealt):
        found.append(sorted(map(len, dealt)))
        return shared(join, dealt)

    monkeypatch.setattr(branches, "_shared", record)
    with eager_bands(), hands(2):
        yield found


def block(net, x, lengths=(2, 1, 1), **attrs):
    """Gives each branch's end, and their concatenation."""
    ends = []
    for length in lengths:
        ends.append(x)
        for _ in range(length):
            ends[-1] = net.conv(ends[-1], (3, 3), 8, **attrs)
    return ends, net.add("ConcatV2", *ends, 3)


def check(net, *fetches):
    feeds = {"x": net.values(*net.shape)}
    return assert_same_as_plain(net, feeds, fetches), feeds, fetches


@pytest.fixture
def net():
    return Network(0, (1, 9, 9, 8))


def test_each_block_is_one_hand_over_but_is_observed_by_layer(net, jobs):
    _, y = block(net, net.conv(block(net, "x")[1], (1, 1), 8))
    assert labels(*check(net, y)).count("Conv2D") == 9
    assert jobs == [[2, 2], [2, 2]]


def test_a_branch_may_fork_and_join(net, jobs):
    _, inner = block(net, net.conv("x", (3, 3), 8), (1, 1))
    check(net, net.add("ConcatV2", inner, block(net, "x", (3, 0))[0][0], 3))
    assert jobs == [[3, 4]]


@pytest.mark.parametrize("guard", ["uneven", "light", "alone", "fetched", "twice", "controls"])
def test_what_is_not_shared(guard, net, jobs, monkeypatch):
    first = [net.add("Assert", net.add("Less", net.add("Max", "x", [0, 1, 2, 3]), 99.0), "x")]
    lengths = (3, 1) if guard == "uneven" else (1, 1)
    ends, y = block(net, "x", lengths, after=first if guard == "controls" else ())
    if guard == "light":
        monkeypatch.setattr(branches, "_LEAST_STEP_WORK", 2**22)
    elif guard == "twice":
        y = net.add("Sub", y, net.add("Tile", ends[0], [1, 1, 1, 2]))
    with hands(1 if guard == "alone" else 2):
        check(net, y, *ends[: guard == "fetched"])
    monkeypatch.undo()
    assert not jobs


def test_an_error_names_the_node_in_the_branch(net, jobs, monkeypatch):
    window = {"ksize": (1, 3, 3, 1), "strides": (1, 1, 1, 1), "padding": "SAME"}
    pools = [net.add(op, "x", **window) for op in ("MaxPool", "AvgPool")]
    y, prepare = net.add("ConcatV2", *pools, 3), Pool.prepare
    monkeypatch.setattr(Pool, "prepare", lambda p, s: 1 / 0 if p.is_average else prepare(p, s))
    with pytest.raises(pbconv.PbconvError, match=rf"^node {pools[1]} \(AvgPool\): division"):
        net.load().run({"x": np.ones(net.shape, "f")}, [y])
    assert jobs == [[1, 1]]
