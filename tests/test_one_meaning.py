"""The torch loss and the spectral solver mean the same by a text.

The solver's answer must bring each entry of the loss near zero, and a perturbed answer must not. To cover a new
feature of the language, add a line to FEATURES.
"""

import importlib
from pathlib import Path

import pytest
import torch

import symbolic_pinn as spn
from symbolic_pinn.ir import balance
from symbolic_pinn.lowering.state import expansion_state

ROOT = Path(__file__).parents[1]
NEAR_ZERO = 0.02  # of a residual's characteristic size; its derivatives converge more slowly than the field
TRIMMED = 0.8  # the quantile of the residuals that is judged, since at shocks and corners they do not vanish
FEATURES = {
    "gauge": "x in [0, 1]; y in [0, 1]\nfield u, v, p\nU = (u, v)\ngrad(p) = laplace(U)\ndiv(U) = 0\n"
    "U = (4*y*(1 - y), 0) on boundary",
    "materials and a load": "x in [0, 2]\nk = 1 if x < 0.8 else 40\n-(k*T_x)_x = 3*delta(x - 1.3)\nT = 5 on boundary",
    "impulse": "t in [0, 3]\ny' = -y + 2*delta(t - 1)\ny(0) = 1",
    "sphere": "spherical r; r in [0, 2]\nlaplace(u) = u\nu = 1 on boundary",
    "value at a place": "x in [0, 1]\nu_xx = u(0.3)\nu(0) = 1\nu(1) = 2*u(0.5)",
    "integral": "x in [0, 1]; t in [0, 1]\nu_t = 0.2*u_xx - mean(u)\nu = 1 + cos(pi*x) at t = 0\nu_x = 0 on boundary",
    "complex field": "t in [0, 2]\ncomplex field h\n1j*h' = abs(h)^2*h\nh(0) = 1.5",
    "unknown": "t in [0, 1]\nunknown k > 0\ny' = -k*y\ny(0) = 1\ny(1) = 0.2",
    "listed radius": "parameter R in {0.5, 2}\n(x, y) in disk((0, 0), R)\n-laplace(u) = mean(u) + 1\nu = 0 on boundary",
    "listed load": "t in [0, 3]\nparameter T in {0.5, 1, 2}\ny' = -y + T*delta(t - T)\ny(0) = 1",
    "unknown of each": "t in [0, 1]\nparameter end in {0.2, 0.5}\nunknown k(end)\ny' = -k*y\ny(0) = 1\ny(1) = end",
    "fitted layer": "x in [0, 1]\nunknown a ~ 0.4 +- 0.1\n-((3 if x < a else 1)*u_x)_x = 1\nu = 0 on boundary",
    "fitted switch": "t in [0, 2]\nunknown a ~ 0.7 +- 0.1\ny' = (1 if t < a else 0) - y\ny(0) = 0",
    "parameter": "x in [0, 1]\nparameter k in [1, 3]\nu_xx = k*u\nu = 1 on boundary",
    "free end": "unknown L; x in [0, L]\nu'' = 2\nu(0) = 4\nu(L) = 0\nu'(L) = 0",
    "singular kernel": "x in [0, 1]\nu + integral(u(s)/sqrt(x - s) for s in [0, x]) = 1",
}
GENERATED = 20  # one problem of each kind in benchmarks/manufactured.py


def adopt(problem, solution):
    """Gives the problem's unknowns their fitted values."""
    layout, p = solution.outcome.layout, solution.outcome.parameters
    state = {f"unknowns.{name}": torch.tensor(p[entry]) for entry, name in enumerate(layout.names)}
    for index, basis in layout.bases.items():
        state |= expansion_state(layout.function_names[index], basis, p[layout.slices[index]])
    problem.load_state_dict(state, strict=False)


def misfits(problem, net):
    """The size of each entry's worst component, as a share of its characteristic size. Readings are left out."""
    sizes = {
        block.name: each for block, each in balance.factors(problem.form, "always").items() if block.kind != "data"
    }
    batch = {name: points for name, points in problem.sample(100, 30, generator=0).items() if name in sizes}
    with torch.no_grad():
        scaled = {name: r.abs() * r.new_tensor(sizes[name]) for name, r in problem.residuals(net, batch).items()}
    return {name: each.quantile(TRIMMED, dim=0).max().item() for name, each in scaled.items()}


def check(problem, tol):
    solution = problem.double().solve(tol=tol, method="spectral")
    adopt(problem, solution)
    fields, form = solution.module(), problem.form
    low, length, scale = map(torch.from_numpy, (form.low, form.high - form.low, form.scales.field_scale))

    def perturbed(points):
        return fields(points) + 0.2 * scale * torch.cos(1 + 3 * ((points - low) / length).sum(1, keepdim=True))

    assert {name: size for name, size in misfits(problem, fields).items() if not size < NEAR_ZERO} == {}
    assert max(misfits(problem, perturbed).values()) > 2 * NEAR_ZERO


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature(name):
    check(spn.compile(FEATURES[name]), 1e-4)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.pde")), ids=lambda path: path.stem)
def test_an_example(path):
    if path.stem in ("bouncing_ball", "thermostat"):  # no function meets an event or a sliding switch
        with pytest.raises(spn.UsageError, match="a loss cannot hold"):
            check(spn.compile_file(path), 1e-3)
        return
    check(spn.compile_file(path), 1e-2 if path.stem in ("cylinder_flow", "vortex_decay") else 1e-3)


@pytest.mark.parametrize("index", range(GENERATED))
def test_a_generated_problem(index, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    manufactured = importlib.import_module("manufactured")
    assert len(manufactured.KINDS) == GENERATED
    draws = (manufactured.generate(seed, index)[1] for seed in range(100))
    text = next(draft for draft in draws if draft.feature == "smooth").text()
    check(spn.compile(text), 1e-6 if "u_xxyy" in text else 1e-4)  # a weak solution's fourth derivatives lag
