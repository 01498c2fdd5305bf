"""Row filters, columns of words, and tables of several arguments."""

import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator

from symbolic_pinn.compiler import compile_model, recompile
from symbolic_pinn.errors import CompileError, DataError
from symbolic_pinn.symbolic.model import Table
from symbolic_pinn.symbolic.tables import table_function

LOG = """run,site,t,y,dose
1,north,0,-1,5
1,north,1,2,5
2,South East,0,3,
2,South East,1,,7
3,north,2,5,9
"""
DECAY = "t in [0, 2]; y' = -k*y; y(0) = 1\n"


@pytest.fixture
def compiled(tmp_path):
    def compile_with(text, log=LOG):
        (tmp_path / "a.csv").write_text(log)
        return compile_model(DECAY + text, folder=tmp_path)

    return compile_with


@pytest.mark.parametrize(
    ("test", "kept", "missing"),
    [
        ('"site" is "north"', [-1, 2, 5], 0),
        ('"site" is not "NORTH"', [3], 1),
        ('column(2) is "south  east" or "t" >= 2', [3, 5], 1),
        ('0 < "t" <= 1 and not "run" == 2', [2], 0),
    ],
)
def test_a_filter_keeps_its_rows_and_survives_without_the_file(compiled, test, kept, missing):
    model = compiled(f'data "a.csv" where {test}')
    for (observation,) in (model.observations, recompile(model.source).observations):
        assert observation.values.tolist() == kept and observation.missing == missing


def test_rows_that_a_filter_drops_need_not_be_computable(compiled):
    (observation,) = compiled('data "a.csv": log(y) = log("y") where "y" > 0').observations
    assert np.allclose(observation.values, np.log([2, 3, 5]))


def test_values_are_sorted_numbers_or_words(compiled):
    model = compiled('parameter run in values("a.csv", "run") where "t" < 2; parameter site in values("a.csv", "site")')
    assert model.coordinates[1].values == (1, 2) and model.coordinates[2].words == ("South East", "north")


def test_a_constant_of_each_experiment_passes_over_empty_cells(compiled):
    model = compiled('parameter run in {3, 1, 2}; k(run) = table("a.csv", "run", "dose")')
    assert table_function(model.functions[0])([0], np.array([3.0, 1, 2])).tolist() == [9, 5, 7]


@pytest.mark.parametrize("seed", range(4))
def test_a_grid_is_the_table_of_one_argument_along_each_line_and_has_continuous_slopes(seed):
    rng = np.random.default_rng(seed)
    x, y, values = np.cumsum(rng.uniform(0.2, 1, 6)), np.cumsum(rng.uniform(0.2, 1, 4)), rng.normal(size=(6, 4))
    function, between = table_function(Table("f", x, values, "cubic", None, (y,))), rng.uniform(x[0], x[-1], 20)
    assert np.allclose(function((0, 0), between, y[2]), PchipInterpolator(x, values[:, 2])(between))
    for orders in ((0, 0), (1, 0), (0, 1)):
        assert np.allclose(function(orders, between, y[1] - 1e-9), function(orders, between, y[1] + 1e-9), atol=1e-5)


@pytest.mark.parametrize(("kind", "expected"), [("linear", 0.5 * 2 + 0.5), ("step", 0.0)])
def test_a_grids_rows_may_come_in_any_order(compiled, kind, expected):
    log = "a,b,f\n1,3,4\n0,1,0\n1.0000000000001,1,2\n0,3,0\n"
    model = compiled(f'f(p, q) = table("a.csv", "a", "b", "f", {kind}); k = f(t/2, 2)', log)
    assert np.isclose(table_function(model.functions[0])((0, 0), 0.5, 2.0), expected)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ('data "a.csv" where "t" > 9', DataError, 'keeps no row of a.csv; "t" runs from 0 to 2'),
        ('data "a.csv" where "site" is "west"', DataError, 'holds "South East", "north"'),
        ('data "a.csv" where "site" == "north"', DataError, "for a word, write"),
        ('data "a.csv" where t > 1', CompileError, "put names in quotes"),
        ('parameter run in {1, 2, 3, 4}; data "a.csv"', DataError, "a reading for run = 4"),
        ('parameter run in {1, 2}; data "a.csv"', DataError, "reading 5 of a.csv is for run = 3"),
        ('parameter dose in {5, 9}; data "a.csv"', DataError, "reading 3 of a.csv has no `dose`"),
        ('parameter run in {1, 4}; k(run) = table("a.csv", "run", "dose")', DataError, "`k` for run = 4"),
        ('parameter run in {1}; k(run) = table("a.csv", "run", "y")', DataError, "-1 in row 1 .* 2 in row 2"),
        ('f(a, b) = table("a.csv", "run", "t", "y")', DataError, "no value at a = 1, b = 2"),
        ('parameter run in {1}; k(t, run) = table("a.csv", "t", "run", "y")', DataError, "run = 1.* needed at 2"),
        ('g(t) = table("a.csv", "t" - 1, "dose", impulse); field y, z; z\' = g', DataError, "before the start"),
    ],
)
def test_bad_input_names_its_row(compiled, text, error, words):
    with pytest.raises(error, match=words):
        compiled(text)


def test_two_spellings_of_a_word_are_refused_unless_both_are_listed(compiled):
    log = "type,t,y\nAa,0,1\nAA,1,2\n"
    with pytest.raises(DataError, match='both "AA" and "Aa"'):
        compiled('data "a.csv" where "type" is "AA"', log)
    (observation,) = compiled('parameter type in {"AA", "Aa"}; data "a.csv"', log).observations
    assert observation.points[:, 1].tolist() == [1, 0]
