"""The verdict."""

from gauges import ALLOWANCES, growth
from soak import ROUNDS


def test_no_well_behaved_call_fails_and_nothing_piles_up(soak):
    for _ in range(ROUNDS):
        soak.play_round()
    stories = {story.__name__ for part in soak.crowd.parts for story in part.stories}
    assert stories <= set(soak.crowd.calls), "too short a run for this machine"
    grown = {name: size for name, size in soak.growths().items() if size > ALLOWANCES[name]}
    assert grown == {}


def test_a_steady_leak_is_growth_and_a_few_steps_are_not():
    assert growth([100, 130, 140, 900, 180, 200, 215, 240]) == 140
    assert growth([100, 100, 900, 900, 900, 1700, 1700, 1700]) == 0
