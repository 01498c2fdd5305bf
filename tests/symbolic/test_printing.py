import pytest
import sympy
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

from symbolic_pinn.compiler import compile_model, quantity
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic import printing

TEXT = """
x in [0, 1]
tau in [0, 2] time
field u, κ_s
unknown a ~ 2 in [0, 10]
unknown k(u) > 0
flux: u_tau = (k(u)*u_x)_x + a*κ_s + input
diff(κ_s, tau) = 1e-14*u^2/sqrt(1 + x)
u = sin(pi*x) at tau = 0
u(0, tau) = 2*u(1, tau)
"""


@pytest.fixture(scope="module")
def model():
    return compile_model(TEXT)


def read(model, text):
    return quantity(model, text).components[0]


LEAVES = [
    "x",
    "tau",
    "u",
    "u_xx",
    "diff(u, x, tau)",
    "κ_s",
    "a",
    "pi",
    "2",
    "0.1",
    "1e-14",
    "1/3",
    "u_x(0, tau)",
    "k(u)",
]
FORMS = ["({} + {})", "({} - {})", "({}*{})", "({}/{})", "max({}, {})", "({} if tau < 0.5 else {})", "(-{}^2*{})"]
FORMS += ["(sqrt(abs({}))*{})", "(exp({})/tanh({}))", "(2^({})*sin({}))", "(heaviside(tau - 1)*{} - {}^-3)"]
EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES), lambda part: st.builds(str.format, st.sampled_from(FORMS), part, part), max_leaves=6
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(text=EXPRESSIONS)
def test_text_reads_back_as_the_same_expression(model, text):
    try:
        expr = read(model, text)
    except CompileError:  # such as a division by zero
        reject()
    assert read(model, printing.text(model, expr)) == expr


@pytest.mark.parametrize("text", ["u_tau - 0.1*u_xx", "-x^2", "1e-14*u/x", "u/3", "2*u(1, tau)", "1 if tau < 1 else x"])
def test_plain_expressions_are_written_as_people_write_them(model, text):
    assert printing.text(model, read(model, text)) == text


def test_integrals_and_normals_read_back():
    head = "(x, y) in disk((0, 0), 1)\nlaplace(u) = 1\n"
    for line in ("-2*dn(u) = u on boundary", "dot(normal, (u, 1)) = 0 on boundary", "integral(u^2) = 1"):
        first = compile_model(head + line)
        term = first.conditions[0]
        second = compile_model(f"{head}{printing.text(first, term.residual)} = 0 {term.place.text}")
        assert second.conditions[0].residual == term.residual and second.integrals == first.integrals


def test_matplotlib_draws_the_latex(model):
    extras = [read(model, "abs(u)^(1/3) if tau < 1 and tau >= 0.5 else erf(2e9*a)")]
    for expr in [term.residual for term in (*model.equations, *model.conditions)] + extras:
        assert MathTextParser("path").parse(f"${printing.latex(model, expr)}$").width > 0


def test_names_stay_text_in_latex(model):
    assert printing.latex(model, read(model, "input*κ_s")) == r"\mathrm{input} \, {\kappa}_{s}"
    assert r"\input" not in printing.model_latex(model)
    assert r"\frac{\partial u}{\partial \tau}" in printing.model_latex(model)


def test_sympy_forms():
    heat = compile_model("u_t = (kappa*u*u_x)_x", fields="u")
    x, t, kappa = sympy.symbols("x t kappa")
    u = sympy.Function("u")(x, t)
    form = printing.sympy_form(heat, heat.equations[0].residual)
    assert sympy.expand(form - u.diff(t) + (kappa * u * u.diff(x)).diff(x)) == 0


def test_the_description_lists_what_was_inferred(model):
    lines = [" ".join(line.split()) for line in printing.describe(model).splitlines()]
    assert "unknowns a ~ 2 in [0, 10]" in lines
    assert [line.split()[0] for line in lines if "inferred" in line] == ["input"]
    assert "conditions u = sin(pi*x) at tau = 0" in lines
