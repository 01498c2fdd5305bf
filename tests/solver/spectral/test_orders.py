"""Orders of convergence: in the cell size and in the degree in space, and in the step in time."""

import numpy as np
import pytest
from numpy import exp, sin

from symbolic_pinn.solver.spectral.galerkin.newton import newton
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.guess import first_guess
from symbolic_pinn.solver.spectral.least_squares.newton import Newton
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions
from symbolic_pinn.solver.spectral.least_squares.statement import Statement
from symbolic_pinn.solver.spectral.space.basis import basis_of
from symbolic_pinn.solver.spectral.time.ode import OdeSystem
from symbolic_pinn.solver.spectral.time.radau import radau
from symbolic_pinn.solver.spectral.time.stages import Stages

PLANE = "g = exp(x)*sin(3*y + 1); -laplace(u) + u^3 = 8*g + g^3; u = g on boundary"
STEADY = {
    "line": (
        "x in [0, 1]; g = sin(5*x + 1); -u_xx + u_x + u = 26*g + 5*cos(5*x + 1); u(0) = sin(1); u'(1) = 5*cos(6)",
        lambda x: sin(5 * x + 1),
    ),
    "square": (f"x in [0, 1]; y in [0, 1]; {PLANE}", lambda x, y: exp(x) * sin(3 * y + 1)),
    "disk": (f"(x, y) in disk((0, 0), 0.5); {PLANE}", lambda x, y: exp(x) * sin(3 * y + 1)),
}


def l2_error(values, points, weights, exact):
    return np.sqrt(np.average((values - exact(*points.T)) ** 2, weights=weights))


@pytest.fixture
def error(prepare, galerkin, even_mesh):
    def by_galerkin(driver, cells, degree):
        system = galerkin(driver, cells, degree)
        root = newton(system, np.zeros(system.operator.size), driver.setting, np.array([1e-11]), driver.budget)
        inside = system.space.inside
        return inside.values(root.y.reshape(1, system.space.count, -1))[0], inside.points, inside.weights

    def by_least_squares(driver, cells, degree):
        form, task = driver.model, NewtonOptions(driver.setting, 1e-12)
        disc, basis = Discretisation(Statement(form), driver.budget), basis_of((degree,) * len(form.low))
        solved = Newton(disc, first_guess(disc, even_mesh(form.low, form.high, cells), basis, task), task).run()
        return solved.stage.values(solved.slab.weights)[0], solved.stage.inside.points, solved.stage.inside.weights

    methods = {"Galerkin": by_galerkin, "least squares": by_least_squares}
    return lambda method, name, *sizes: l2_error(*methods[method](prepare(STEADY[name][0]), *sizes), STEADY[name][1])


@pytest.mark.parametrize(("name", "degree"), [("line", 2), ("line", 5), ("square", 3), ("disk", 3)])
def test_galerkin_has_the_optimal_order_in_the_cell_size(error, name, degree):
    order = np.log2(error("Galerkin", name, 4, degree) / error("Galerkin", name, 8, degree))
    assert order == pytest.approx(degree + 1, abs=0.5)


@pytest.mark.parametrize(("name", "degree"), [("line", 4), ("line", 5), ("square", 4)])
def test_least_squares_loses_at_most_the_equations_order(error, name, degree):
    order = np.log2(error("least squares", name, 4, degree) / error("least squares", name, 8, degree))
    assert degree - 1.3 < order < degree + 2


@pytest.mark.parametrize("method", ["Galerkin", "least squares"])
@pytest.mark.parametrize("name", ["line", "square"])
def test_the_error_falls_exponentially_with_the_degree(error, method, name):
    errors = np.array([error(method, name, 2, degree) for degree in (4, 6, 8)])
    assert (errors[1:] < errors[:-1] / 30).all() and errors[-1] < 1e-6


@pytest.mark.parametrize(("stages", "steps"), [(2, 16), (3, 8), (4, 4)])
def test_radau_has_twice_its_stages_less_one_as_its_order(prepare, stages, steps):
    driver = prepare("t in [0, 2]; u' = u*cos(t) + u^2 - exp(2*sin(t)); u(0) = 1")

    def error(count):
        system = OdeSystem(driver.model, driver.model.of_kind("initial"))
        solver, state = Stages(system, driver.setting, radau(stages)), np.array([[1.0], [1.0]])
        for start in np.arange(count) / count:
            state = solver.solve(start, start + 1 / count, state, np.array([1e-13]))[:, -1]
        return abs(state[0, 0] - exp(sin(1)))

    assert np.log2(error(steps) / error(2 * steps)) == pytest.approx(2 * stages - 1, abs=0.4)
