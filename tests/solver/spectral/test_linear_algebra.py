"""The sparse factorisations and the Jacobian, against dense algebra and finite differences."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolic_pinn import compiler
from symbolic_pinn.ir.build import build
from symbolic_pinn.solver.result import SolveOptions
from symbolic_pinn.solver.spectral.driver import Driver
from symbolic_pinn.solver.spectral.least_squares.discretisation import Discretisation
from symbolic_pinn.solver.spectral.least_squares.guess import first_guess
from symbolic_pinn.solver.spectral.least_squares.iterate import Iterate
from symbolic_pinn.solver.spectral.least_squares.options import NewtonOptions
from symbolic_pinn.solver.spectral.least_squares.statement import Statement
from symbolic_pinn.solver.spectral.linalg.cholesky import GramFactor
from symbolic_pinn.solver.spectral.linalg.frontal_qr import EliminationTree, Factor
from symbolic_pinn.solver.spectral.space.basis import BasisValues, basis_of

quick = settings(max_examples=25, deadline=None, derandomize=True)


@quick
@given(seed=st.integers(0, 10**6), elements=st.integers(1, 12), kind=st.sampled_from([Factor, GramFactor]))
def test_elimination_solves_the_dense_least_squares_problem(seed, elements, kind):
    rng, width = np.random.default_rng(seed), 4
    touched = [[element] for element in range(elements) for _ in range(width + 1)]
    touched += [rng.choice(elements, rng.integers(1, min(elements, 4) + 1), replace=False) for _ in range(8 * elements)]
    element, row = np.array(sorted((p, r) for r, some in enumerate(touched) for p in some)).T
    slots, sides = rng.normal(size=(len(row), width)), rng.normal(size=(len(touched), 2))
    dense = np.zeros((len(touched), elements, width))
    dense[row, element] = slots
    dense, chain = dense.reshape(len(touched), -1), np.sqrt(np.bincount(row))[row, None]
    placed = sides[row] * np.isin(np.arange(len(row)), np.unique(row, return_index=True)[1])[:, None]

    def rows(wanted):
        return (((slots * chain)[element == p], (placed * chain)[element == p]) for p in wanted)

    factor = kind(
        EliminationTree(element, row, rng.integers(0, 5, elements - 1), width),
        rows,
        2,
        np.full((elements, width), 1e-12),
    )
    best = -np.linalg.lstsq(dense, sides)[0]
    left = dense @ best + sides
    assert factor.solve(np.eye(2)).reshape(-1, 2) == pytest.approx(best, abs=1e-9)
    assert factor.root.T @ factor.root == pytest.approx(left.T @ left, abs=1e-8)
    assert factor.descend((sides[:, 0] @ dense).reshape(elements, width)).ravel() == pytest.approx(best[:, 0], abs=1e-9)


@quick
@given(seed=st.integers(0, 10**6), degrees=st.lists(st.integers(3, 7), min_size=1, max_size=4))
def test_contracting_one_axis_at_a_time_equals_the_matrix(seed, degrees):
    rng, basis = np.random.default_rng(seed), basis_of(tuple(degrees))
    features = BasisValues(basis, rng.uniform(-1, 1, (30, len(degrees))), rng.uniform(1, 2, (30, len(degrees))))
    orders, weights, values = rng.integers(0, 3, len(degrees)), rng.normal(size=(basis.size, 2)), rng.normal(size=30)
    matrix = features.matrix(orders)
    close = partial(pytest.approx, abs=1e-10 * abs(matrix).max() + 1e-300)
    assert features.combine(orders, slice(None), weights) == close(matrix @ weights)
    assert features.spread(orders, slice(None), values) == close(values @ matrix)


@pytest.mark.parametrize(
    "text",
    [
        "x in [0, 1] periodic; t in [0, 1]; u_t + u*u_x = u_xx - mean(u^2); u = sin(2*pi*x) at t = 0",
        "(x, y) in disk((0, 0), 1); k = 5 if x^2 + y^2 < 0.2 else 1; div(k*grad(u)) = exp(u); u = x on boundary",
        "x in [0, 1]; u'' = v*u + delta(x - 0.3); v' = u(0)*u; u(0) = 2*u(1); u'(1) = 1; v(0) = 1",
    ],
)
def test_the_gradient_is_that_of_the_residual(text):
    driver, rng = (
        Driver(build(compiler.compile_model(text.replace("; ", "\n"))), SolveOptions()),
        np.random.default_rng(0),
    )
    disc, task = Discretisation(Statement(driver.model), driver.budget), NewtonOptions(driver.setting, 1e-4)
    mesh = disc.first_mesh(disc.model.low, disc.model.high, disc.breakpoints.at(driver.setting)[0])
    iterate = Iterate(disc, first_guess(disc, mesh, disc.first_basis(1e-2), task), task)
    system = iterate.system
    iterate.weights = iterate.weights + 0.01 * rng.normal(size=iterate.weights.shape) * system.free
    state = iterate.linearised()
    direction = rng.normal(size=(len(system.elements), system.plan.width))

    def cost(step):
        residual = system.residual(iterate.weights + step * system.unpacked(direction), task.setting, iterate.targets)
        return np.sum((iterate.rows * residual) ** 2) / 2

    slope = np.sum(system.gradient(state, iterate.rows, state.residual) * direction)
    assert slope == pytest.approx((cost(1e-7) - cost(-1e-7)) / 2e-7, rel=1e-5)
