"""Layers, holes, corners and small materials: what a deep network takes from them, against closed forms."""

import numpy as np
import pytest
from scipy.special import erfc, erfcx

import symbolic_pinn as spn
from symbolic_pinn.solver.network.singularities import Singularities, small_materials

SQUARE = "x in [0, 1]\ny in [0, 1]\n"


def error(values, exact):
    return np.sqrt(np.mean((values - exact) ** 2)) / exact.std()


@pytest.mark.parametrize(
    ("equation", "layers"),
    [
        ("2e-3*u_xx = u_x", [(0, 3, 4e-3)]),
        ("2e-3*u_xx = -u_x", [(0, 1, 4e-3)]),
        ("1e-6*u_xx = u", [(0, 1, 2e-3), (0, 3, 2e-3)]),
        ("1e-6*u_xx = -u", []),  # waves
        ("u_xx = u_x", []),
    ],
)
def test_boundary_layers_are_found_on_the_right_faces(equation, layers):
    found = Singularities.of(spn.compile(f"x in [1, 3]\n{equation}\nu = x on boundary").form).layers
    np.testing.assert_allclose(found, layers)


def test_a_small_network_resolves_a_thin_layer(tmp_path):
    problem = spn.compile("x in [0, 2]\n4e-4*u'' - u' = -1\nu = 0 on boundary")
    problem.solve(network=[8, 8], tol=1e-3).save(tmp_path / "layer.safetensors")
    solution, x = spn.load(tmp_path / "layer.safetensors"), 2 - np.geomspace(1e-5, 2, 200)
    assert solution.converged and error(solution.evaluate("u", x=x), x - 2 * np.exp((x - 2) / 4e-4)) < 3e-3


def test_the_field_around_a_small_hole(tmp_path):
    text = "hole = disk((2, 1), 0.01)\n(x, y) in disk((2, 1), 1) - hole\nlaplace(u) = 0\nu = 1 on hole\nu = 0 elsewhere"
    spn.compile(text).solve(network=[6, 6], tol=1e-3).save(tmp_path / "hole.safetensors")
    solution, r = spn.load(tmp_path / "hole.safetensors"), np.geomspace(0.01, 1, 50)
    values = solution.evaluate("u", x=2 + 0.6 * r, y=1 - 0.8 * r)
    assert solution.converged and error(values, np.log(r) / np.log(0.01)) < 3e-3


def test_an_edge_that_is_held_up_to_a_point():
    g = "((x - 0.4)^2 + y^2)^0.25*cos(atan2(y, x - 0.4)/2)"
    lines = ["laplace(u) = 0", "u = 0 on boundary where y < 1e-9 and x < 0.4", "u_y = 0 elsewhere"]
    problem = spn.compile(SQUARE + "\n".join([*lines, *(f"u = {g} at {face}" for face in ("x = 0", "x = 1", "y = 1"))]))
    solution = problem.solve(network=[8, 8], tol=1e-2)
    x, y = np.meshgrid(np.linspace(0, 1, 21), np.linspace(0, 1, 21))  # with the point and the corners themselves
    assert solution.converged
    np.testing.assert_allclose(solution.evaluate("u", x=x, y=y), np.sqrt(x - 0.4 + 1j * y).real, atol=0.05)


def test_a_corner_between_two_fluxes_is_not_singular():
    text = SQUARE + "laplace(u) = 0\nu = 1 at y = 0\nu_x = 0 at x = 0\ndn(u) = -u elsewhere"
    np.testing.assert_allclose(sorted(Singularities.of(spn.compile(text).form).corners.tolist()), [[0, 0], [1, 0]])


def test_a_small_material_gets_points_of_its_own():
    source = "-laplace(u) = (1e6 if (x - 0.3)^2 + (y - 0.6)^2 < 1e-6 else 0)\nu = x on boundary"
    np.testing.assert_allclose(small_materials(spn.compile(SQUARE + source).form), [[[0.299, 0.599], [0.301, 0.601]]])


def test_the_error_in_a_thin_growing_layer_is_seen():
    text = "x in [0, 1]\nt in [0, 1]\nu_t = 1e-5*u_xx\nu = 1 at t = 0\nu_x = 1e4*u at x = 0\nu_x = 0 at x = 1"
    with pytest.warns(spn.ConvergenceWarning):
        solution = spn.compile(text).solve(network=[8, 8], steps=30, tol=1e-6)
    x, t = np.random.default_rng(0).uniform(0, (0.02, 1), (20_000, 2)).T  # the rest of the rod stays at 1
    s = x / np.sqrt(4e-5 * t)
    drop = erfc(s) - np.exp(-s * s) * erfcx(s + 1e4 * np.sqrt(1e-5 * t))
    spread = np.sqrt(0.02 * np.mean(drop**2) - (0.02 * drop.mean()) ** 2)
    assert (
        np.sqrt(0.02 * np.mean((solution.evaluate("u", x=x, t=t) - 1 + drop) ** 2)) / spread < solution.error_estimate
    )


def test_a_quenched_plate_does_not_drop_its_start_between_the_points():
    problem = spn.compile(f"{SQUARE}t in [0, 1]\nu_t = 0.01*laplace(u)\nu = 1 at t = 0\nu = 0 on boundary")
    solution, x = problem.solve(method="network", tol=0.1), np.linspace(0, 0.5, 50)
    assert solution.converged and abs(solution.evaluate("u", x=x, y=0.5, t=0.25) - 1 + erfc(x / 0.1)).max() < 0.05


def test_a_faint_load_at_resonance_is_not_left_as_a_residual():
    problem = spn.compile("t in [0, 1]\nu'' = 310^2*(t - u) + 21.08*cos(310*t)\nu(0) = 0\nu'(0) = 1")
    solution, t = problem.solve(method="network", tol=1e-2), np.linspace(0, 1, 999)
    assert solution.converged and error(solution.evaluate("u", t=t), t + 0.034 * t * np.sin(310 * t)) < 1e-2
