from functools import cache

import numpy as np
import pytest

from symbolic_pinn import compiler, solution

RNG = np.random.default_rng(0)
X, T = RNG.uniform(size=(2, 60))
LINE = np.linspace(0, 1, 41)

PROBLEMS = {
    "decay": "t in [0, 2]\ny' = -y\ny(0) = 1\nexact y = exp(-t)",
    "windows": "t in [0, 120]\ny'' = -y\ny(0) = 0\ny'(0) = 1",
    "rod": 'x in [0, 1]\nt in [0, 1]\nu_t = kappa*u_xx\nu = sin(pi*x) at t = 0\nu = 0 on boundary\ndata "rod.csv"',
    "line": 'x in [0, 1]\nunknown a, b\nu_x = b\nu(0) = a\ndata "line.csv" +- 0.1',
    "materials": "x in [0, 1]\nk = 1 if x < 0.5 else 4\n(k*T_x)_x = 0\nT(0) = 0\nT(1) = 5",
    "function": 'x in [0, 1]\nunknown q(x)\nu_x = q(x)\nu(0) = 0\ndata "sine.csv" +- 0.001',
    "table": 't in [0, 1]\nf(t) = table("sine.csv", "x", "u")\ny\' = f(t)\ny(0) = 0',
    "complex": "t in [0, 3]\ncomplex field h\nh' = 1j*h\nh(0) = 1",
    "ring": "(x, y) in disk((0, 0), 1) - disk((0, 0), 0.5)\nlaplace(u) = 0\nu = x*y on boundary\nexact u = x*y",
    "plate": "x in [0, 1]\ny in [0, 2]\nt in [0, 1]\nu_t = laplace(u)\nu = x^2 at t = 0\nu = x^2 + 2*t on boundary",
    "cube": "x in [0, 1]\ny in [0, 1]\nz in [0, 1]\nlaplace(u) = 0\nu = x + 2*y + 3*z on boundary",
}
TABLES = {
    "rod.csv": {"x": X, "t": T, "u": np.sin(np.pi * X) * np.exp(-0.1 * np.pi**2 * T) + RNG.normal(0, 0.01, 60)},
    "line.csv": {"x": LINE, "u": 1 + 2 * LINE + RNG.normal(0, 0.1, 41)},
    "sine.csv": {"x": LINE, "u": np.sin(2 * LINE)},
}


@pytest.fixture(scope="session")
def solved(tmp_path_factory):
    """Solutions by name. Their files are deleted once read, so nothing later can lean on them."""

    @cache
    def solve(name):
        folder = tmp_path_factory.mktemp(name)
        for file, columns in TABLES.items():
            table = np.column_stack(list(columns.values()))
            np.savetxt(folder / file, table, delimiter=",", header=",".join(columns), comments="")
        model = compiler.compile_model(PROBLEMS[name], folder=folder)
        for file in TABLES:
            (folder / file).unlink()
        return solution.solve(model, tol=1e-5)

    return solve
