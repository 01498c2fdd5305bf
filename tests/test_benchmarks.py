"""The benchmarks' references and bookkeeping are right. No peer is installed or timed here."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    names = ("cases", "classical", "measuring", "publishing", "standings")
    return SimpleNamespace(**{name: importlib.import_module(name) for name in names})


@pytest.mark.parametrize(("name", "within"), [("heat", 1e-7), ("burgers", 1e-7), ("rod", 1e-2)])
def test_the_reference_and_the_classical_solver_agree(bench, name, within):
    solver, ladder = bench.classical.SOLVERS[name]
    _, error = bench.classical.rung(bench.cases.CASES[name], solver, *ladder[-1])
    assert error < within


@pytest.mark.parametrize(("name", "level"), [("helmholtz", 1e-5), ("burgers", 1e-3), ("rod", 0.1)])
def test_our_run_meets_its_level(bench, name, level):
    ((seconds, error),) = bench.measuring.result_of([sys.executable, BENCHMARKS / "ours.py", name, level, 0])["curve"]
    assert seconds > 0 and error < level


def test_the_table_takes_medians_and_the_fastest_peer(bench):
    run, ours = bench.standings.Run, bench.standings.NETWORK
    runs = [run(ours, "heat", [(seconds, 1e-9)], level=1e-6) for seconds in (0.1, 0.5, 9)]
    runs += [run("scimba", "heat", [(3, 1), (late, 1e-7), (20, 1e-9)], compilation=3) for late in (4, 5, 6)]
    runs += [run("jinns", "heat", [(1, error), (10.2, error)]) for error in (1e-7, 1e-3, 1e-3)]
    expected = "| heat to 1e-6 | 0.50 s | 5.00 s | over 10 s | not run | 10.0× | 4.0× |"
    assert bench.standings.full_table(runs).splitlines()[2] == expected


def test_peers_that_were_stopped_give_a_bound_on_the_speed_up(bench):
    run = bench.standings.Run
    runs = [run(bench.standings.NETWORK, "heat", [(2, 1e-9)], level=1e-6)]
    runs += [run("scimba", "heat", [(3, 1), (stop, 1e-3)], compilation=3) for stop in (13.9, 15)]
    assert (
        bench.standings.headline(runs).splitlines()[2]
        == "| heat to 1e-6 | 2.00 s | over 13 s | over 7.0× | over 5.5× |"
    )


def test_publishing_replaces_only_its_own_section(bench, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("a\n<!-- one -->\nold\n<!-- end -->\n<!-- two -->\nkept\n<!-- end -->\n")
    bench.publishing.publish("one", "new", page)
    assert page.read_text() == "a\n<!-- one -->\nnew\n<!-- end -->\n<!-- two -->\nkept\n<!-- end -->\n"
