"""A text with units, from its files to its results."""

import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.cli.main import main
from symbolic_pinn.output import sampled, summary
from symbolic_pinn.symbolic import printing

COOLING = """
end = 1[h]
t in [0, end]
unknown k [1/h] > 0, Ta [degF]
T' = k*(Ta - T)
T(0) = 90[degC]
"""
MINUTES = np.linspace(2, 60, 30)
CELSIUS = 20 + 70 * np.exp(-3 * MINUTES / 60) + np.random.default_rng(0).normal(0, 0.1, 30)


def solved(text, **options):
    return solution.solve(compiler.compile_model(text, **options), tol=1e-6)


@pytest.fixture(scope="module")
def fit():
    return solved(COOLING, data={"t (min)": MINUTES, "T (°C)": CELSIUS})


def test_estimates_equal_those_of_the_same_fit_without_units(fit):
    bare = solved("t in [0, 1]; T' = k*(Ta - T); T(0) = 194", data={"t": MINUTES / 60, "T": 32 + 1.8 * CELSIUS})
    for name, unit in (("k", "1/h"), ("Ta", "degF")):
        found, expected = fit.unknowns[name], bare.unknowns[name]
        assert (found.value, found.stderr) == pytest.approx((expected.value, expected.stderr), rel=1e-3)
        assert found.unit == unit and expected.unit == ""
    assert fit.profile("k") == pytest.approx(fit.unknowns["k"].interval(), rel=1e-3)


def test_values_are_in_si_unless_converted(fit):
    assert fit.evaluate("T", t=0) == pytest.approx(363.15) and fit.unit("T'") == "K/s"
    assert fit.evaluate("T", t=0, unit="degF") == pytest.approx(194)
    assert fit.evaluate("T", t="10[min]") == fit.evaluate("T", t=600)
    assert sampled.on_grid(fit, ["T"], {"t": "0:1[h]:3"}).points.ravel().tolist() == [0, 1800, 3600]
    assert fit.evaluate("k") == pytest.approx(fit.unknowns["k"].value / 3600)
    assert fit.evaluate("Ta", unit="degC") == pytest.approx(20, abs=0.2)
    assert fit.stderr("Ta", unit="degF") == pytest.approx(fit.unknowns["Ta"].stderr)
    assert fit.evaluate("T(20[min]) - Ta", unit="K") == pytest.approx(70 / np.e, abs=0.2)


@pytest.mark.parametrize(
    ("expr", "unit", "said"),
    [
        ("T", "mm", "dimension mismatch"),
        ("T + 1", None, "pure number"),
        ("T - Ta", "degC", "is a difference"),
        ("T", "x", "known unit"),
    ],
)
def test_bad_conversions(fit, expr, unit, said):
    with pytest.raises(spn.Error, match=said):
        fit.evaluate(expr, t=0, unit=unit)


def test_summaries_show_units(fit):
    assert " 1/h " in fit.summary() and " K (estimated)" in fit.summary()
    assert json.loads(summary.as_json(fit))["unknowns"]["Ta"]["unit"] == "degF"
    described = printing.describe(fit.model)
    assert "t in s, T in K, k in 1/h, Ta in degF" in described and '"t" in min' in described


def test_it_saves_resumes_and_predicts(fit, tmp_path):
    fit.save(tmp_path / "a.safetensors")
    for again in (spn.load(tmp_path / "a.safetensors"), pickle.loads(pickle.dumps(fit))):
        assert again.unknowns == fit.unknowns and again.evaluate("T", t=60, unit="degC") < 90
    assert solution.solve(fit.model, resume=tmp_path / "a.safetensors").converged
    for room in (50, "10[degC]"):
        later = spn.load(tmp_path / "a.safetensors").predict({"end": "1[d]", "Ta": room})
        assert later.evaluate("T", t=86400, unit="degC") == pytest.approx(10, abs=1e-3)
    for constants in ({"end": 48}, {"Ta": "1[m]"}):
        with pytest.raises(spn.Error, match="dimension mismatch"):
            fit.predict(constants)


def test_an_unknown_function_in_its_unit_and_a_table_in_the_files():
    text = """x in [0, 50[cm]]; unknown q(x) [kW/m^3] > 0; k(x) = table("k.csv", "x", "k")
    -k*T_x = q*1[m]; T(0) = 0[degC]; data "k.csv" +- 1[mK]"""
    x = np.linspace(0, 500, 21)
    found = solved(text, data={"x (mm)": x, "k (W/(cm K))": np.full(21, 0.5), "T (C)": -0.04 * x})
    assert found.evaluate("q", x=0.2) == pytest.approx(2000, rel=1e-3) and found.unit("q") == "W/m^3"


def test_the_summary_says_when_a_device_was_not_used(tmp_path):
    found = solution.solve(compiler.compile_model("t in [0, 1]; y' = -y; y(0) = 1"), device="cpu")
    found.save(tmp_path / "a.safetensors")
    assert "device cpu was not used" in spn.load(tmp_path / "a.safetensors").summary()
    assert "spectral-element solver" in found.summary()


def test_eval_names_and_converts_units(fit, tmp_path):
    fit.save(tmp_path / "a.safetensors")
    (tmp_path / "at.csv").write_text("t (min)\n0\n20\n")
    arguments = ["eval", str(tmp_path / "a.safetensors"), "T", "--at", str(tmp_path / "at.csv"), "--unit", "degC"]
    headings, *rows = CliRunner().invoke(main, [*arguments, "--stderr"]).stdout.splitlines()
    assert headings == "t [s],T [degC],stderr(T) [degC]"
    expected = [[0, 90, 0], [1200, fit.evaluate("T", t=1200) - 273.15, fit.stderr("T", t=1200)]]
    np.testing.assert_allclose(np.loadtxt(rows, delimiter=","), expected, atol=1e-6)


def test_the_torch_loss_holds_unknowns_in_their_units():
    import torch

    def net(t):
        return 293.15 + 70 * torch.exp(-t / 1200)

    points = torch.linspace(0, 3600, 9, dtype=torch.float64)[:, None]
    problem = spn.compile(COOLING)
    problem.unknowns["k"].value, problem.unknowns["Ta"].value = 3, 68
    assert problem.unknowns["k"].unit == "1/h" and float(problem.state_dict()["unknowns.k"]) == pytest.approx(3)
    rate = torch.nn.Parameter(torch.tensor(3.0, dtype=torch.float64))
    for each in (problem, spn.compile(COOLING, constants={"k": rate, "Ta": torch.tensor(68.0)})):
        assert each.residual(net, points).abs().max() < 1e-7
