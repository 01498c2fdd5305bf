"""The files in format_1/ were saved by version 0.1.0, and values.json holds what that version read from them."""

import json
from pathlib import Path

import numpy as np
import pytest

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.output import migrations, text_migrations
from symbolic_pinn.symbolic.checks import misreadings

FOLDER = Path(__file__).with_name("format_1")
KNOWN = json.loads((FOLDER / "values.json").read_text(encoding="utf-8"))
REWRITTEN = ["bare_choice", "idle_coordinate", "lost_underscore", "look_alike", "plus_minus", "guess_plus_minus"]


def check(found, known):
    assert found.converged == known["converged"]
    for expr, values in known["values"].items():
        tolerance = 1e-4 if "integral" in expr else 1e-9  # an integral is refined only to the solve's tolerance
        np.testing.assert_allclose(found.evaluate(expr, **known["points"]), values, rtol=tolerance, atol=1e-10)
    for expr, values in known.get("stderr", {}).items():
        np.testing.assert_allclose(found.stderr(expr, **known["points"]), values, rtol=1e-6, atol=1e-10)
    assert list(found.unknowns) == list(known.get("unknowns", {}))
    for name, estimate in found.unknowns.items():
        assert [estimate.value, estimate.stderr] == pytest.approx(known["unknowns"][name], rel=1e-9)


@pytest.mark.parametrize("name", KNOWN)
def test_a_file_of_format_1_opens_with_its_values_and_saves_again(name, tmp_path):
    found = spn.load(FOLDER / f"{name}.safetensors")
    check(found, KNOWN[name])
    assert "onverged" in str(found)
    found.save(tmp_path / "again")
    check(spn.load(tmp_path / "again"), KNOWN[name])


@pytest.mark.parametrize("name", [*REWRITTEN, "solid_cylinder", "new_words"])
def test_its_text_keeps_the_meaning_that_it_had(name):
    known = KNOWN[name]
    again = solution.solve(spn.load(FOLDER / f"{name}.safetensors").model)
    expr, values = next(iter(known["values"].items()))
    np.testing.assert_allclose(again.evaluate(expr, **known["points"]), values, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["windows", "diffusion", "materials", "fit"])
def test_a_solve_resumes_from_it(name):
    path, known = FOLDER / f"{name}.safetensors", KNOWN[name]
    again = solution.solve(spn.load(path).model, resume=path)
    expr, values = next(iter(known["values"].items()))
    assert again.converged
    np.testing.assert_allclose(again.evaluate(expr, **known["points"]), values, atol=3e-3)


def test_a_guess_with_plus_minus_stays_a_guess():
    assert spn.load(FOLDER / "guess_plus_minus.safetensors").model.unknowns[0].guess == 1.0


def test_plus_minus_stays_in_data_lines_comments_and_quotes():
    lines = ["a = (1 +-\n 2)  # +- b", 'data "a+-b.csv" +- 1: t = "t",\n  y = "y" +- 2; b = 1+-2', "data = 3 +- 1"]
    header = {"source": {"text": "\r\n".join(lines), "options": {"constants": {}}}}
    text_migrations.split_plus_minus(header, {})
    lines = ["a = (1 + -\n 2)  # +- b", 'data "a+-b.csv" +- 1: t = "t",\n  y = "y" +- 2; b = 1+ -2', "data = 3 + - 1"]
    assert header["source"]["text"] == "\r\n".join(lines)


def test_every_earlier_format_has_steps():
    assert list(migrations.STEPS) == list(range(1, migrations.FORMAT))


@pytest.mark.parametrize("name", REWRITTEN)
def test_its_text_is_accepted_today_and_is_the_same_problem(name):
    model = spn.load(FOLDER / f"{name}.safetensors").model
    misreadings.refuse_misreadings(model)
    assert [unknown.name for unknown in model.unknowns] == list(KNOWN[name].get("unknowns", {}))


def test_a_solid_sphere_keeps_its_condition_at_the_centre_and_is_not_resumed_without_it():
    path = FOLDER / "solid_sphere.safetensors"
    assert [term.place.pinned for term in spn.load(path).model.conditions] == [(), ((0, 0.0),)]
    today = compiler.compile_model("r in [0, 1]\nspherical r\n-laplace(u) = 1\nu = 0 on boundary")
    with pytest.raises(spn.StorageError, match="text changed"):
        solution.solve(today, resume=path)


def test_a_bare_choice_is_bracketed_on_either_side_and_over_several_lines():
    text = "t in [0, 1]\nfield y, z\ny' + 1 if t <= 0.5 else y' = (1 +  # one\n 2) + y if t == 1 else 0; z' = 1"
    options = compiler.compile_model("t in [0, 1]\ny' = 1").source.options
    header = {"network": "cells", "source": {"text": text, "file": "a", "options": options}}
    text_migrations.spell_out(header, {})
    assert header["source"]["text"].endswith(
        "(y' + 1 if t <= 0.5 else y') = ((1 +  # one\n 2) + y if t == 1 else 0); z' = 1"
    )
