"""The data term for each kind of noise, against SciPy's densities."""

import numpy as np
import pytest
import torch
from scipy import optimize, stats

import symbolic_pinn as spn

T = np.linspace(0.1, 3, 40)
RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(50 * np.exp(-T)).astype(float)
LEVELS = 50 * np.exp(-T) * (1 + 0.1 * RNG.normal(size=len(T)))
SD = RNG.uniform(1, 2, len(T))


class Decay(torch.nn.Module):
    def __init__(self, size=45.0, rate=0.9):
        super().__init__()
        self.values = torch.nn.Parameter(torch.tensor([size, rate], dtype=torch.float64))

    def forward(self, t):
        return self.values[0] * torch.exp(-self.values[1] * t)


def problem(clause, readings, lines="unknown s ~ 0.7 > 0"):
    text = f't in [0, 3]; {lines}; y\' = -y; y(0) = 50; data "a.csv": y = "y" {clause}'
    return spn.compile(text, data={"t": T, "y": readings, "sd": SD})


def likeliest_student(y, mean):
    cost = optimize.minimize_scalar(lambda s: -stats.t.logpdf(y, 4, mean, np.exp(s)).sum(), tol=1e-12).fun
    return np.array([-cost])


@pytest.mark.parametrize(
    ("clause", "readings", "density"),
    [
        ("+- s", LEVELS, lambda y, m, s: stats.norm.logpdf(y, m, s)),
        ("+- s*y", LEVELS, lambda y, m, s: stats.norm.logpdf(y, m, s * m)),
        ('+- sqrt("sd"^2 + (s*y)^2)', LEVELS, lambda y, m, s: stats.norm.logpdf(y, m, np.hypot(SD, s * m))),
        ("as poisson", COUNTS, lambda y, m, s: stats.poisson.logpmf(y, m)),
        ("as negative_binomial(s)", COUNTS, lambda y, m, s: stats.nbinom.logpmf(y, s, s / (s + m))),
        ('+- "sd" as student(s)', LEVELS, lambda y, m, s: stats.t.logpdf(y, s, m, SD)),
        ("as student(4)", LEVELS, lambda y, m, s: likeliest_student(y, m)),
    ],
)
def test_the_gradient_is_along_that_of_the_log_likelihood(clause, readings, density):
    compiled, net = problem(clause, readings), Decay()
    noise = compiled.unknowns["s"]
    term = compiled.loss_terms(net)["data"]
    by_net, by_raw = torch.autograd.grad(term, [net.values, noise.raw], allow_unused=True)
    found = np.append(by_net, 0.0 if by_raw is None else float(by_raw) / 0.7)
    expected = optimize.approx_fprime(
        [45, 0.9, 0.7], lambda p: -density(readings, p[0] * np.exp(-p[1] * T), p[2]).sum()
    )
    assert found / np.linalg.norm(found) == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


def test_residuals_are_divided_by_the_noise():
    compiled, mean = problem("as poisson", COUNTS), 45 * np.exp(-0.9 * T)
    (found,) = (r for name, r in compiled.residuals(Decay(), compiled.sample()).items() if name.startswith("data"))
    assert found.detach().numpy()[:, 0] == pytest.approx((mean - COUNTS) / np.sqrt(mean))


@pytest.mark.parametrize("clause", ["+- s*y", "as poisson", "as student(4)"])
def test_predictions_of_the_wrong_sign_are_pulled_back(clause):
    net = Decay(-20.0)
    problem(clause, COUNTS).loss_terms(net)["data"].backward()
    assert net.values.grad[0] < 0


def test_a_prior_weighs_against_stated_noise_as_in_the_likelihood():
    compiled, net = problem("+- 2", LEVELS, "unknown s ~ 1 +- 0.25"), Decay()
    terms = []
    for value in (1.0, 1.5):
        compiled.unknowns["s"].value = value
        terms.append(compiled.loss_terms(net)["data"].item())
    chi_squared = np.sum((45 * np.exp(-0.9 * T) - LEVELS) ** 2) / 4
    assert terms[1] / terms[0] == pytest.approx(1 + 4 / chi_squared)


def test_a_switching_time_is_drawn_to_the_kink_of_the_network():
    compiled = spn.compile("t in [0, 2]; unknown a ~ 0.6; y' = (1 if t < a else 0); y(0) = 0")
    optimiser = torch.optim.Adam(compiled.parameters(), 0.02)
    for _ in range(80):
        optimiser.zero_grad()
        compiled.loss(lambda t: 1.2 - torch.nn.functional.softplus(1.2 - t, beta=200)).backward()
        optimiser.step()
    assert compiled.unknowns["a"].value == pytest.approx(1.2, abs=0.03)
