import threading

import numpy as np
import pytest
import wild_networks
from networks import eager_bands, hands

from pbconv.base import crew
from pbconv.runtime import pacing


@pytest.fixture
def ways(monkeypatch):
    """Gives which runs were alone, where each has these seconds when shared and when alone."""
    now, chosen, engaged, pace = [0.0], [], crew.engaged, pacing.Pace()
    monkeypatch.setattr(pacing, "perf_counter", lambda: now[0])
    monkeypatch.setattr(crew, "engaged", lambda way: chosen.append(way) or engaged(way))

    def run(seconds):
        chosen.clear()
        for both in seconds:
            with pace.engaged():
                now[0] += both[chosen[-1]]
        return chosen

    return run


@pytest.mark.parametrize("seconds", [(1, 2), (2, 1)])
def test_the_quicker_way_is_kept(ways, seconds):
    assert ways([(50, 50), seconds, seconds]) == [False, False, True]
    assert 1 <= ways([seconds] * 200).count(seconds[0] < seconds[1]) <= 6


def test_the_choice_follows_the_machine_s_load(ways):
    ways([(1, 2)] * 100)
    assert ways([(9, 2)] * 5)[-1]
    assert ways([(1, 2)] * 100)[-20:].count(True) <= 1


def test_one_slow_run_changes_nothing(ways):
    ways([(1, 2)] * 5)
    assert not any(ways([(9, 2), (1, 2), (1, 2)]))


def test_a_crew_that_is_alone_cuts_work_alike_and_starts_no_thread():
    seen = []
    with hands(3), crew.engaged(is_alone=True):
        crew.share([lambda: seen.append((threading.active_count(), crew.hands()))] * 4)
        assert crew.hands() == 3
    assert seen == [(threading.active_count(), 1)] * 4


@pytest.mark.parametrize("seed", range(20))
def test_a_result_s_bits_do_not_depend_on_the_way(seed, monkeypatch):
    net, engaged, results, used = wild_networks.network(seed), crew.engaged, [], set()
    feeds, fetches = net.feeds(), net.fetches()
    for way in (False, True):
        monkeypatch.setattr(crew, "engaged", lambda _, way=way: used.add(way) or engaged(way))
        with wild_networks.low_thresholds(seed), eager_bands():
            model = net.load()
            if net.initializers:
                model.run({}, net.initializers)
            results.append([np.array(x).tobytes() for x in model.run(feeds, fetches).values()])
    assert results[0] == results[1]
    assert used == {False, True}
