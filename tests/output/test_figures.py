"""Figures of fits: many species, units, logarithms, noise, correlations and profiles."""

import itertools

import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser

from symbolic_pinn import compiler, solution
from symbolic_pinn.output import typeset
from symbolic_pinn.symbolic.printing.as_written import AsWritten
from symbolic_pinn.syntax import tree

RNG = np.random.default_rng(0)
HOURS = np.linspace(0.5, 6, 12)
CONC = 8 * np.exp(-0.7 * HOURS + RNG.normal(0, 0.05, 12))
DECAY = "t in [0, 6[h]]; unknown k [1/h] > 0, C0 [mg/L] > 0; C' = -k*C; C(0) = C0\n"


def decay(line):
    return solution.solve(compiler.compile_model(DECAY + line, data={"t (min)": 60 * HOURS, "C (mg/L)": CONC}))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.fixture(scope="module")
def logarithmic():
    return decay('data "a.csv": log(C) = log("C") +- 0.05')


def test_many_species_keep_their_room_and_share_one_legend():
    names = "ABCDEFG"
    text = "t in [0, 3]\n" + "\n".join(f"{n}' = -k*{n}; {n}(0) = {i + 1}" for i, n in enumerate(names))
    data = {n: (i + 1) * np.exp(-HOURS / 2) + RNG.normal(0, 0.02, 12) for i, n in enumerate(names)}
    found = solution.solve(compiler.compile_model(text, data={"t": HOURS / 2, **data}))
    for kind in ("solution", "readings"):
        figure = found.plot(kind=kind)
        figure.canvas.draw()
        graphs = [ax for ax in figure.axes if ax.get_ylabel() in set(names)]
        assert len(graphs) == 7 and len(legend(figure)) == 3
        assert min(min(ax.bbox.size) for ax in graphs) > 1.1 * figure.dpi
        boxes = [ax.get_tightbbox() for ax in graphs] + [figure.legends[0].get_window_extent()]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_logarithms_are_shown_on_a_logarithmic_axis_in_the_texts_units(logarithmic):
    for kind in ("solution", "readings"):
        ax = logarithmic.plot(kind=kind).axes[0]
        assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "C [mg/L]")
        (dots,) = [line for line in ax.lines if line.get_marker() == "o"]
        np.testing.assert_allclose(dots.get_xydata(), np.column_stack([HOURS, CONC]))
    assert ax.figure.axes[1].get_xlabel() == "t [h]"


def test_bars_are_as_wide_as_bands_and_both_are_named(logarithmic):
    figure = logarithmic.plot(kind="readings")
    bars = np.array(figure.axes[0].collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(bars, np.outer(CONC, np.exp([-0.1, 0.1])))
    assert legend(figure) == ["readings ± 2 standard deviations", "fit", "fit ± 2 standard errors"]


def test_residuals_are_divided_by_a_noise_that_follows_the_fit():
    found = decay('data "a.csv" +- 0.05*C')
    fitted = found.evaluate("C", t=3600 * HOURS, unit="mg/L")
    residuals = found.plot(kind="readings").axes[1].lines[0].get_ydata()
    np.testing.assert_allclose(residuals, (CONC - fitted) / (0.05 * fitted), rtol=1e-6)


def test_correlations_and_profiles(logarithmic):
    shown = logarithmic.plot(kind="correlations").axes[0].images[0].get_array()
    assert shown[0, 0] == logarithmic.correlation[1, 0]
    ax = logarithmic.plot(kind="profiles").axes[0]
    rate = logarithmic.unknowns["k"]  # the fit is linear in it
    np.testing.assert_allclose((ax.lines[0].get_xdata() - rate.value) / rate.stderr, np.arange(-3, 4), atol=0.03)
    assert ax.get_xlabel() == "k [1/h]"


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("kappa*laplace(u)", r"\kappa\,\nabla^2u"),
        ("(k*u_x)_x - a/b*u", r"{(k\,{u}_{x})}_{x}-\dfrac{a}{b}\,u"),
        ("-(u - 1)*2/(a + b)/3", r"-\dfrac{(u-1)\cdot2}{a+b}\,\dfrac{1}{3}"),
        ("a - (b - u) + (-u)^(1/2)", r"a-(b-u)+{(-u)}^{\frac{1}{2}}"),
        ("d^2u/dx^2*1e-3", r"\dfrac{\mathrm{d}^{2}u}{\mathrm{d}x^{2}}\cdot10^{-3}"),
        ("integral(u(s, t) for s in [0, x])", r"\int_{0}^{x}u(s,\t)\,\mathrm{d}s"),
    ],
)
def test_equations_are_typeset_as_written(text, latex):
    model = compiler.compile_model(f"x in [0, 1]; t in [0, 1]; field u; u_t = {text}")
    written = AsWritten(model)(model.scope.names.lines(tree.Equation)[0].right)
    assert written.replace(" ", "") == latex
    MathTextParser("path").parse(f"${written}$")


def test_the_report_keeps_names_and_units():
    text = "t in [0, 1[h]]; tau = 5[min]; loss = (T - 20[degC])/tau; T' = -loss; T(0) = 300[K]"
    page = typeset.problem(compiler.compile_model(text))
    assert page.count("<svg") == 3 and "loss = (T - 20[degC])/tau" in page and "tau = 5[min]" in page
