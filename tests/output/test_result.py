import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.output import summary

DECAY = "t in [0, 2]\ny' = -y\ny(0) = 1"


@settings(derandomize=True, max_examples=20, deadline=None)
@given(mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_side=3))
def test_coordinates_broadcast(solved, shapes):
    x, y, z = (np.random.default_rng(i).uniform(size=shape) for i, shape in enumerate(shapes.input_shapes))
    found = solved("cube").evaluate("u", x=x, y=y, z=z)
    assert np.shape(found) == shapes.result_shape
    np.testing.assert_allclose(found, x + 2 * y + 3 * z, atol=1e-4)


def test_vectors_add_an_axis_and_complex_values_are_complex(solved):
    np.testing.assert_allclose(solved("cube").evaluate("grad(u)", x=[0, 1], y=0.5, z=1), [[1, 2, 3]] * 2, atol=1e-3)
    t = np.linspace(0, 3, 7)
    np.testing.assert_allclose(solved("complex").evaluate("h", t=t), np.exp(1j * t), atol=1e-4)


def test_only_the_coordinates_in_use_are_needed(solved):
    rod = solved("rod")
    assert rod.evaluate("2*kappa") == pytest.approx(2 * rod.unknowns["kappa"].value)
    assert rod.evaluate("kappa", x=[0.1, 0.2]).shape == (2,)
    assert rod.evaluate("integral(u)", t=0) == pytest.approx(2 / np.pi, rel=1e-4)


@pytest.mark.parametrize(
    ("points", "said"),
    [
        ({"x": 0.7}, "depends on y"),
        ({"x": 0.7, "y": 0, "z": 0}, "not a coordinate"),
        ({"x": 0.1, "y": 0}, "outside the domain"),
        ({"x": [0.6, 0.7], "y": [0, 0, 0]}, "broadcast"),
        ({"x": np.nan, "y": 0}, "NaN"),
        ({"x": "0.7", "y": 0}, "real numbers"),
    ],
)
def test_bad_points_are_refused(solved, points, said):
    with pytest.raises(spn.UsageError, match=said):
        solved("ring").evaluate("u", **points)


def test_round_off_is_inside_and_extrapolation_is_on_request(solved):
    angle = np.linspace(0, 6, 50, dtype=np.float32)
    on_rim = solved("ring").evaluate("u", x=np.cos(angle), y=np.sin(angle))
    np.testing.assert_allclose(on_rim, np.sin(2 * angle) / 2, atol=1e-4)
    assert solved("decay").evaluate("y", t=2.001, extrapolate=True) == pytest.approx(np.exp(-2.001), rel=1e-3)


def test_standard_errors_match_linear_regression(solved):
    line = solved("line")
    design = np.vander(np.linspace(0, 1, 41), 2, increasing=True)
    covariance = 0.01 * np.linalg.inv(design.T @ design)
    expected = np.sqrt(np.einsum("ij,jk,ik->i", design, covariance, design))
    np.testing.assert_allclose(line.stderr("u", x=design[:, 1]), expected, rtol=1e-3)
    assert line.correlation[0, 1] == pytest.approx(covariance[0, 1] / np.sqrt(np.diag(covariance).prod()), rel=1e-3)
    assert line.profile("b") == pytest.approx(line.unknowns["b"].interval(0.95), rel=1e-2)
    assert solved("decay").stderr("y", t=1) == 0


def test_summary_states_the_verdict_the_estimates_and_what_was_inferred(solved):
    text = str(solved("rod"))
    assert text.startswith("Converged")
    assert str(solved("rod").unknowns["kappa"]) in text
    assert "Taken as unknown, having no value in the text: kappa" in text
    content = json.loads(summary.as_json(solved("rod")))
    assert content["unknowns"]["kappa"]["value"] == pytest.approx(0.1, abs=0.005)
    assert content["readings"]["u"]["count"] == 60


def test_true_error_is_reported_where_exact_is_given(solved):
    assert solved("decay").errors["y"] < 3e-5
    wrong = solution.solve(compiler.compile_model(f"{DECAY}\nexact y = exp(-t) + 1"))
    assert wrong.errors["y"] == pytest.approx(1 / np.exp(-np.linspace(0, 2, 9999)).std(), rel=1e-2)


def test_module_is_differentiable(solved):
    import torch

    t = torch.tensor([[0.5], [1.0]], dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(solved("decay").module()(t).sum(), t)
    np.testing.assert_allclose(slope[:, 0], -np.exp([-0.5, -1.0]), rtol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"tol": 0},
        {"tol": "1e-4"},
        {"tol": float("nan")},
        {"seed": -1},
        {"max_time": 0},
        {"steps": 1.5},
        {"optimizer": "sgd"},
        {"weights": {"pde": -1}},
        {"progress": "yes"},
        {"checkpoint": True},
    ],
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(spn.UsageError, match=next(iter(settings))):
        solution.solve(compiler.compile_model(DECAY), **settings)


def test_an_unmet_tolerance_warns_and_still_returns():
    with pytest.warns(spn.ConvergenceWarning):
        found = solution.solve(compiler.compile_model(DECAY), tol=1e-20, max_time=0.3)
    assert not found.converged and found.plot().get_suptitle() == "not converged"
    assert found.evaluate("y", t=1) == pytest.approx(np.exp(-1), rel=1e-3)


def test_progress_is_silent_unless_watched_or_asked_for(capsys):
    model, records = compiler.compile_model(DECAY), []
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        solution.solve(model)
    assert capsys.readouterr() == ("", "")
    solution.solve(model, progress=records.append)
    solution.solve(model, progress=True)
    assert records[0].stage in capsys.readouterr().err
