"""Which way of training goes next."""

import math

from symbolic_pinn.solver.network.schedule import Outlook, Way


def way_with(errors, **window):
    """One whose work has doubled between each of these errors, over the tolerance, and the next."""
    way = Way(lambda: iter(()), 0.0, 12.0)
    for doublings, error in enumerate(errors):
        way.spent = 2.0**doublings
        way.note(Outlook(1.0, error, error, **window))
    return way


def test_the_work_that_is_left_follows_the_observed_rate():
    assert math.isclose(way_with([256, 64, 16]).claim(), 4 * 3, rel_tol=1e-6)  # two more doublings of 4


def test_a_stagnant_way_waits_but_not_for_ever():
    assert way_with([256, 64, 16]).claim() < way_with([16, 16, 16]).claim() == 12 * (4 + 1)


def test_a_way_that_is_always_nearly_done_leaves_the_others_a_share():
    assert way_with([1.0] * 9).claim() > way_with([16, 16, 16]).claim()


def test_a_first_window_counts_for_all_of_them():
    assert way_with([16, 4, 1], reach=0.25).claim() > 3 * way_with([16, 4, 1]).claim()


def test_an_unknown_level_changes_nothing():
    way = way_with([256, 64, 16])
    before = way.claim()
    way.note(Outlook(1.0))
    assert way.claim() == before
