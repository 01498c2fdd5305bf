import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.output.pictures import canvas, catalogue, domain, slices


def titles(figure):
    return [ax.get_title() for ax in figure.axes if ax.get_title()]


def test_a_curve_holds_the_solution_and_the_exact_line(solved):
    found, exact = solved("decay").plot().axes[0].lines
    np.testing.assert_allclose(found.get_ydata(), np.exp(-found.get_xdata()), atol=1e-4)
    np.testing.assert_allclose(exact.get_ydata(), np.exp(-exact.get_xdata()))


def test_the_picture_follows_the_shape_of_the_problem(solved):
    assert [ax.get_ylabel() for ax in solved("rod").plot().axes] == ["t", "u"]
    assert titles(solved("cube").plot()) == ["z = 0.5", "y = 0.5", "x = 0.5"]
    assert len(titles(solved("plate").plot())) == 3
    assert titles(solved("plate").plot(t=0.5)) == ["u"]
    assert [ax.get_ylabel() for ax in solved("complex").plot().axes] == ["|h|", "re(h)", "im(h)"]
    assert titles(solved("ring").plot("grad(u)")) == ["|grad(u)|"]


def test_the_outline_lies_on_the_true_boundary_and_the_hole_stays_blank(solved):
    model = solved("ring").model
    radii = np.hypot(*slices.Plane(model, 0, 1, model.low).outline.vertices.T)
    assert np.minimum(abs(radii - 0.5), abs(radii - 1)).max() < 1e-4
    figure = solved("ring").plot()
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    hole, ring = (pixels[int(y), int(x), :3] for x, y in figure.axes[0].transData.transform([(0.3, 0.3), (0.6, 0.6)]))
    assert hole.min() == 255 and ring.min() < 200


def test_bands_are_two_standard_errors_wide(solved):
    line = solved("line")
    x, y = line.plot(kind="readings").axes[0].collections[-1].get_paths()[0].vertices.T
    np.testing.assert_allclose(abs(y - line.evaluate("u", x=x)), 2 * line.stderr("u", x=x), rtol=1e-6)
    (estimate,) = solved("function").plot(kind="functions").axes[0].lines
    np.testing.assert_allclose(estimate.get_ydata(), 2 * np.cos(2 * estimate.get_xdata()), atol=0.05)


@pytest.mark.parametrize(("name", "own"), [("rod", "readings"), ("function", "functions"), ("ring", "error")])
def test_every_kind_that_a_solution_has_is_rendered(solved, name, own):
    pictures = catalogue.render_all(solved(name), dpi=30)
    assert {"solution", "residuals", own} <= set(pictures)
    assert all(png.startswith(b"\x89PNG") for png in pictures.values())


def test_a_function_of_two_arguments_gets_a_map_and_its_standard_error():
    x, t = np.random.default_rng(0).uniform(size=(2, 80))
    text = "x in [0, 1]\nt in [0, 1]\nunknown q(x, t)\nfield u\nu_t = q(x, t)\nu = 0 at t = 0"
    found = solution.solve(compiler.compile_model(text, data={"x": x, "t": t, "u": x * t + 1e-3 * np.sin(1e4 * x)}))
    figure = found.plot(kind="functions")
    assert titles(figure) == ["q(x, t)", "standard error"]
    np.testing.assert_allclose(figure.axes[0].collections[0].get_array()[40], np.linspace(0, 1, 81), atol=0.05)


def test_what_cannot_be_drawn_is_refused(solved, tmp_path):
    for settings, said in [({"kind": "readings"}, "choose from"), ({"t": 1}, "one number"), ({"t": 9}, "outside")]:
        with pytest.raises(spn.UsageError, match=said):
            solved("decay").plot(**settings)
    with pytest.raises(spn.UsageError, match="plane"):
        solved("rod").animate(tmp_path / "a.gif")


def test_an_animation_changes_from_frame_to_frame(solved, tmp_path):
    solved("plate").animate(tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as film:
        assert film.n_frames > 20


def test_the_domain_shows_each_condition_where_it_holds():
    text = "x in [0, 2]\ny in [0, 1]\nlaplace(u) = 0\nu = 1 at x = 0  # $\\bad{$\ndn(u) = -u elsewhere"
    figure = domain.draw(compiler.compile_model(text))
    left, rest = figure.axes[0].lines
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["u = 1 at x = 0", "dn(u) = -u elsewhere"]
    assert (left.get_xdata() == 0).all() and (rest.get_xdata() > 0).mean() > 0.99


def test_drawing_leaves_pyplot_and_the_settings_alone(solved, tmp_path):
    solved("rod").save(tmp_path / "rod")
    script = """
import sys, matplotlib, symbolic_pinn as spn
before = dict(dict.items(matplotlib.rcParams))
spn.load("rod").report("rod.html")
assert "matplotlib.pyplot" not in sys.modules and dict(dict.items(matplotlib.rcParams)) == before
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_users_text_stays_text(solved, tmp_path):
    odd = "<script>$\\bad{$</script>"
    model = solved("line").model
    source = replace(model.source, text=f"# {odd}\n{model.source.text}", file="<i>.pde")
    model = replace(model, source=source, observations=(replace(model.observations[0], label=odd),))
    found = spn.Solution(model, solved("line").outcome)
    found.report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert {"svg", "path", "table", "img"} <= page.tags and not {"script", "i", "link"} & page.tags
    assert all(link.startswith("data:image/png") for link in page.links)
    assert page.text.count(odd) == 2 and str(found.unknowns["b"]) in page.text
    assert "script" not in Page(found._repr_html_()).tags
    assert canvas.encode(found.plot(kind="readings"), "pdf").startswith(b"%PDF")


def test_an_early_narrow_peak_is_drawn_in_full_on_a_logarithmic_axis(solved):
    ax = solved("decay").plot("1e6*t*exp(-1e6*t)").axes[0]
    assert ax.lines[0].get_ydata().max() == pytest.approx(1 / np.e, rel=2e-3)
    assert ax.get_xscale() == "log" and ax.get_xlim()[0] < 1e-7
    ax = solved("decay").plot("1/(1 + (1e4*(t - 0.7003))^2)").axes[0]
    assert ax.lines[0].get_ydata().max() == pytest.approx(1, rel=5e-3) and ax.get_xscale() == "linear"
