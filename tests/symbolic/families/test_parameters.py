"""`parameter` lines: what passes over them, their members, and what is refused."""

import numpy as np
import pytest

from symbolic_pinn.compiler import compile_model
from symbolic_pinn.errors import CompileError, IllPosedError, LimitError, ParseError
from symbolic_pinn.symbolic import checks, places, printing
from symbolic_pinn.symbolic.model import Place

DECAY = "t in [0, 1]; y' = -k*y; y(0) = 1\n"


def test_operators_primes_and_places_pass_over_a_parameter():
    model = compile_model("""parameter z in [1, 2]; x in [0, 1]; t in [0, 1]; field u, m(t)
        u_t = z*laplace(u); m' = mean(u); u(x, 0) = 1; u = 0 on boundary; m(0) = 0""")
    checks.check(model)
    assert [c.role for c in model.coordinates] == ["parameter", "space", "time"]
    assert [field.axes for field in model.fields] == [(0, 1, 2), (0, 2)]
    assert printing.text(model, model.equations[0].residual) == "u_t - z*u_xx"
    wall = places.sample(model, model.conditions[1].place, 64, np.random.default_rng(0))
    assert set(wall.points[:, 1]) == {0, 1} and np.ptp(wall.points[:, 0]) > 0.9 and not wall.normals[:, 0].any()


def test_a_bare_equation_keeps_its_implied_coordinates():
    assert [c.name for c in compile_model("parameter k in [0, 1]; u_t = k*u_xx").coordinates] == ["x", "t", "k"]


def test_the_new_words_are_still_names():
    model = compile_model("t in [0, 1]; parameter = 2; is = 3; values = 4; y' = parameter*is*values*y; y(0) = 1")
    assert printing.text(model, model.equations[0].residual) == "y' - 24*y"


def test_a_constant_replaces_a_parameter():
    model = compile_model(DECAY + "parameter k in [1, 2]", constants={"k": 3})
    assert not model.parameters and printing.text(model, model.equations[0].residual) == "y' + 3*y"


def test_samples_cover_every_listed_value_and_its_own_shape():
    model = compile_model("parameter R in {2, 0.5}; (x, y) in disk((0, 0), R); laplace(u) = 1; u = 0 on boundary")
    rng = np.random.default_rng(0)
    inner, rim = (places.sample(model, place, 200, rng).points for place in (Place(), model.conditions[0].place))
    assert set(inner[:, 0]) == {0.5, 2} and (np.hypot(*inner[:, 1:].T) <= inner[:, 0]).all()
    assert np.allclose(np.hypot(*rim[:, 1:].T), rim[:, 0])
    assert places.contains(model, np.array([[2, 1, 0], [0.5, 1, 0], [1, 0, 0]])).tolist() == [True, False, False]


def test_members_share_their_expressions_and_their_checks():
    members = compile_model(DECAY + f"parameter k in {{{', '.join(map(str, range(100, 140)))}}}").members
    first, *others = (members.member(values) for values in members.experiments)
    assert all(other.equations is first.equations for other in others)
    assert len(members.representatives()) == 1 and not first.parameters


def test_a_summary_shows_the_lists():
    model = compile_model(DECAY + 'parameter site in {"a", "b"}; unknown k(site) > 0')
    assert 'site in {"a", "b"} (parameter)' in printing.describe(model) and "k(site) > 0" in printing.describe(model)
    assert r"\left\{" in printing.model_latex(model)


def test_a_fault_of_one_member_names_it():
    model = compile_model("x in [0, 1]; parameter run in {1, 2}; -u'' = 1; u(0) = 0; u = 0 at x = 1, run = 1")
    with pytest.raises(IllPosedError, match="for run = 2: a boundary condition is missing"):
        checks.check(model)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        (DECAY + "parameter k in {1, 1}", CompileError, "listed twice"),
        (DECAY + 'parameter k in {1, "a"}', CompileError, "both numbers and words"),
        (DECAY + 'parameter k in {"a", "b"}', CompileError, "a word, not a number"),
        (DECAY + "parameter k in [2, 1]", CompileError, "is empty"),
        (DECAY + "parameter k in (1, 2)", ParseError, "a range or a list"),
        (DECAY + 'parameter s in {"a"}; k = 1 if s is "b" else 2', CompileError, "not a listed value"),
        (DECAY + "parameter s in {1, 2}; unknown k(s, t)", CompileError, "anew for each"),
        (DECAY + "parameter s in {1, 2}; unknown a(s); k = a(1)", CompileError, "unknown of one experiment"),
        (DECAY + "parameter s in {1, 2}; unknown a(s); unknown k < a", CompileError, "on the line of `a`"),
        ("t in [0, 1]; parameter a in [0.2, 0.8]; diff(y, t, a) = -y", CompileError, "variable or order"),
        ("t in [0, 1]; parameter a in {0.2, 0.8}; diff(y, t, a) = -y", CompileError, "nor the order"),
        ("t in [0, 1]; parameter a in [0, 1]; y_t = y_a", CompileError, "ties together"),
        ("parameter R in [1, 2]; (x, y) in disk((0, 0), R); laplace(u) = 1", CompileError, "list the values"),
        (DECAY + "".join(f"parameter p{i} in {{1, 2, 3, 4, 5, 6, 7, 8}}\n" for i in range(6)), LimitError, "100,000"),
    ],
)
def test_mistakes_are_refused_at_their_line(text, error, words):
    with pytest.raises(error, match=words) as caught:
        compile_model(text)
    assert caught.value.span


def test_words_of_a_column_are_sorted_by_the_numbers_in_them():
    data = {"run": ["s10", "s2", "s1"], "t": [1.0, 1, 1], "y": [0.3, 0.4, 0.5]}
    model = compile_model('t in [0, 1]; parameter run in values("d", "run"); y\' = -k*y; y(0) = 1; data "d"', data=data)
    (readings,) = model.observations
    run = model.coordinates[1]
    assert run.words == ("s1", "s2", "s10")
    assert dict(zip(readings.points[:, 1], readings.values, strict=True)) == dict(
        zip(run.values, [0.5, 0.4, 0.3], strict=True)
    )
