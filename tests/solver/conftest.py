"""Fixtures that solve a problem's text and compare it with a reference. In these texts `; ` ends a line."""

import warnings

import numpy as np
import pytest
from scipy import integrate, optimize

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import ConvergenceWarning, Error
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.model import Place


@pytest.fixture
def solve(tmp_path):
    """Solves a text, whose `readings` are saved as readings.csv."""

    def run(text, readings=None, **options):
        if readings:
            rows = np.column_stack(list(readings.values()))
            np.savetxt(tmp_path / "readings.csv", rows, delimiter=",", header=",".join(readings), comments="")
        model = compiler.compile_model(text.replace("; ", "\n"), folder=tmp_path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return solution.solve(model, **options)

    return run


@pytest.fixture
def check(solve):
    """Requires convergence, and each named field within 3 tol of a function of the coordinates or of values `at`."""

    def run(text, at=None, tol=1e-4, **exact):
        solved = solve(text, tol=tol)
        if at is None:
            points = places.sample(solved.model, Place(), 4000, np.random.default_rng(5)).points
            at = dict(zip(solved.coordinates, points.T, strict=True))
        errors = {}
        for name, truth in exact.items():
            values = truth(*at.values()) if callable(truth) else truth
            errors[name] = np.sqrt(np.mean(abs(solved.evaluate(name, **at) - values) ** 2)) / np.std(values)
        assert solved.converged, solved.message
        assert all(error < 3 * tol for error in errors.values()), errors
        return solved

    return run


@pytest.fixture
def fit(solve):
    """Requires the estimates and standard errors of a classical fit of `model` to the same noisy readings.

    Parameters whose names start with an underscore belong to the classical fit alone.
    """

    def run(text, observed, at, model, sigma, **truth):
        start, clean = np.array(list(truth.values()), dtype=float), model(**at, **truth)
        readings = clean + sigma * np.random.default_rng(0).standard_normal(len(clean))
        best = optimize.least_squares(
            lambda p: (model(*at.values(), *(p * start)) - readings) / sigma, np.ones(len(start)), diff_step=1e-6
        )
        variance = 2 * best.cost / (len(clean) - len(start))
        stderrs = np.sqrt(variance * np.diag(np.linalg.inv(best.jac.T @ best.jac))) * abs(start)
        solved = solve(f'{text}; data "readings.csv": {observed} = "seen"', {**at, "seen": readings})
        for name, value, stderr in zip(truth, best.x * start, stderrs, strict=True):
            if not name.startswith("_"):
                assert solved.unknowns[name].value == pytest.approx(value, abs=0.1 * stderr), name
                assert solved.unknowns[name].stderr == pytest.approx(stderr, rel=0.1, abs=0), name
        assert solved.converged, solved.message

    return run


@pytest.fixture
def doubt(solve):
    """Whether a problem that compiles is then refused or left unconverged."""

    def run(text):
        compiler.compile_model(text.replace("; ", "\n"))
        try:
            return not solve(text, max_time=3).converged
        except Error:
            return True

    return run


@pytest.fixture
def march():
    """SciPy's solution of an initial value problem, one row a component."""

    def run(slope, start, times, **options):
        options = {"method": "LSODA", "rtol": 1e-11, "atol": 1e-13, **options}
        result = integrate.solve_ivp(slope, times[[0, -1]], start, t_eval=times, **options)
        assert result.success
        return result.y

    return run


@pytest.fixture
def shoot():
    """SciPy's solution of a two-point problem, one row a component."""

    def run(slope, ends, points, start):
        result = integrate.solve_bvp(slope, ends, points, np.array(start), tol=1e-7, max_nodes=100_000)
        assert result.success
        return result.sol(points)

    return run
