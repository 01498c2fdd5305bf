"""Integrals with a variable, as the front end reads them."""

import pytest

from symbolic_pinn import compiler
from symbolic_pinn.errors import CompileError
from symbolic_pinn.ir.build import build
from symbolic_pinn.symbolic import printing

ROD = "x in [0, 1]; t in [0, 2]; field u; u = 1 at t = 0\nu_t = "


def read(text):
    model = compiler.compile_model(text)
    return printing.text(model, model.equations[0].residual)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("integral(exp(-s)*u(x, t - s) for s in [0, t])", "integral(exp(r - t)*u(x, r) for r in [0, t])"),
        ("integral(u(s/2, t) for s in [0, 2*x])", "2*integral(u(s, t) for s in [0, x])"),
        ("integral(x*u for x in [0, 1])", "integral(s*u(s, t) for s in [0, 1])"),
        ("mean(u(x, s) for s in [0, 2])", "integral(u(x, s) for s in [0, 2])/2"),
        ("integral(u*u(s, t) for s in [0, 1])", "u*integral(u(s, t) for s in [0, 1])"),
        ("diff(integral(x*u(s, t) for s in [0, x]), x)", "x*u + integral(u(s, t) for s in [0, x])"),
        ("diff(integral(u(s, t) for s in [0, 1]), t)", "integral(u_t(s, t) for s in [0, 1])"),
        ("diff(integral(u(s, t) for s in [0, 1]), x) + u", "u"),
    ],
)
def test_equal_integrals_read_alike(written, meant):
    assert read(ROD + written) == read(ROD + meant)


def test_the_text_reads_back():
    text = read(ROD + "integral(cos(x - r)*(u(r, t) - u)^2 for r in [0, x])")
    assert read(ROD.removesuffix("u_t = ") + text + " = 0") == text


def test_the_variable_hides_other_names_and_is_not_fitted():
    model = compiler.compile_model("t in [0, 1]; y' = integral(y(s) for s in [0, t]); y(0) = 1")
    assert [field.name for field in model.fields] == ["y"]
    assert not model.unknowns
    assert r"\int_{0}^{t} y\left(s\right) \, \mathrm{d}s" in printing.model_latex(model)


@pytest.mark.parametrize("left", ["u", "u(x)"])
def test_the_field_of_an_integral_equation_is_inferred(left):
    model = compiler.compile_model(
        f"x in [0, 1]; K(r) = r^2; {left} = x + integral(K(x - s)*sin(s)*u(s) for s in [0, 1])"
    )
    assert [field.name for field in model.fields] == ["u"]


def test_the_form_parts_the_kernel_from_the_operand():
    form = build(compiler.compile_model(ROD + "integral(s*exp(x - s)*u(s, t)^2 for s in [0, x])"))
    (term,) = form.nonlocal_terms
    assert (term.axis, term.low, term.high) == (0, 0, form.coordinates[0].symbol)
    assert printing.text(form, term.operand) == "x*u^2"


@pytest.mark.parametrize(
    ("integral", "cause"),
    [
        ("sin(u for s in [0, 1])", "only `integral` and `mean` take `for`"),
        ("integral(u(s^2, t) for s in [0, 1])", "linear in the variable"),
        ("integral(u(s, t)*u(x - s, t) for s in [0, x])", "two places"),
        ("integral(sin(u(s, t) - u) for s in [0, 1])", "both of its places"),
        ("integral(u(s, t) for s in [0, u])", "cannot be the limit"),
        ("integral(integral(u(s, t) for s in [0, r]) for r in [0, 1])", "cannot"),
        ("diff(integral(u(x, s)/sqrt(t - s) for s in [0, t]), t)", "singular"),
    ],
)
def test_refusals(integral, cause):
    with pytest.raises(CompileError, match=cause):
        compiler.compile_model(ROD + integral)
