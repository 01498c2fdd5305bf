"""Grammar-based and mutated problems: the compiler may raise only its own errors, and must end quickly.

For a long run: python tests/fuzzing/test_fuzzing.py COUNT [FIRST_SEED]
"""

import random
import re
import sys
import time
from collections import Counter

import pytest

from symbolic_pinn.compiler import compile_model
from symbolic_pinn.errors import Error
from symbolic_pinn.symbolic.expr.program import Program

SLOW = 2.0  # seconds of processor time
READINGS = "x,y,t,u,T\n0,0.5,0,1,3\n0.5,0.5,0.5,,4\n1,0.5,1,2,6\n"

# A word in capitals within angle brackets is replaced by one of its alternatives; the first ends the recursion.
RULES = {
    "FILE": ["<DOMAIN>\n<DECLARE>\n<DEFINE>\n<EQUATION>\n<CONDITION>\n<EXTRA>"] * 5 + ["<MODES>", "<TIMED>", "<TIMED>"],
    "TIMED": ["<CLOCK>\nu' = <PAST>; v' = <PAST>\nU = (1, t) before t = 0\n<SINCE>"],
    "CLOCK": ["t in [0, 1]; x = 1; y = 2; field u, v; unknown a; f(s) = s; U = (u, v)"],
    "PAST": [
        *["v", "u", "u(t - 0.3)"] * 2,
        "u(t - <NUMBER>)",
        "v'(t - <PAST>)",
        "u(<GIVEN>)",
        "diff(<PAST>, t, <ORDER>)",
        "<PAST>*<PAST>",
        "<FUNCTION>(<PAST>)",
        "integral(<FUNCTION>(t - s)*u(s) for s in [<END>, t])",
    ],
    "ORDER": ["0.5", "1.5", "a", "1 + a", "a^2", "<NUMBER>"],
    "SINCE": [
        "",
        "u = <GIVEN> before t = 0",
        "<PAST> = a before t = <NUMBER>",
        "when <PAST> > <GIVEN>: u = <PAST>, v = a",
        "when <TEST>: <PAST> = 0",
    ],
    "MODES": ["x in [0, <END>]; y = 1; t = 1; k = x; v = u; <EIGENVALUE>\n-u_xx = a*<E>\nu = 0 <PLACE>\n<EXTRA>"],
    "EIGENVALUE": ["eigenvalue a", "eigenvalue a(p); parameter p in <LIST>", "eigenvalue a(p); parameter p in {1, 2}"],
    "END": ["1", "inf", "inf", "-inf", "a", "v", "1 + t", "<GIVEN>", "<E>"],
    "DOMAIN": [
        *["x in [0, 1]; y in [0, 1]; t in [0, 1]"] * 14,
        "x in [<END>, <END>]; y in [0, 1]; t in [0, 1]",
        "x in [0, <END>]; y in [0, 1]; t in [0, 1]",
        "x in [0, 1] periodic; y in [-1, <NUMBER>]; t in [0, 1]",
        "(x, y) in <SHAPE>; t in [0, 1]",
        "(x, y) in <SHAPE>; z in [0, 1]; t in [0, 1]",
        "x in [0, 1]; y in [0, 1]; t in [0, 1]; cylindrical x, y",
        "x in [0, 1]; t in [0, 1]; spherical x; y = 2",
        "",
    ],
    "DECLARE": [
        *["field u, v"] * 3,
        "field u, v; unknown a ~ <NUMBER>, b > 0",
        "complex field u, v",
        "field u, v(t)",
        "field u, v; parameter a in <LIST>",
        "field u, v(t); parameter p in <LIST>; unknown a(p)",
        "field u, v; parameter p in <LIST>; parameter a in [0.25, <NUMBER>]",
        "",
    ],
    "DEFINE": [
        "k = <GIVEN>; f(s) = <GIVEN>*s; U = (u, v)",
        "k = <E>; f(x) = <E>; U = <VECTOR>",
        "unknown k(x), f(u); U = (u, v)",
    ],
    "EQUATION": [
        *["u_t = <E>; v_t = <E>"] * 4,
        "u_t = div(<GIVEN>*grad(u)) + <E>; v_t = u",
        "u_tt + (k*u_xx)_xx = <E>*delta(<COORDINATE> - <NUMBER>); v_t = 1",
        "min(u_t - u_xx, u - <E>) = 0; v_t = max(<E>, <E>)",
        "label: U_t = <VECTOR>",
        "u_t = <E> where <TEST>; v_t = <E>",
    ],
    "CONDITION": ["u = <E> <PLACE>", "dn(u) = <E> <PLACE>", "U = <VECTOR> <PLACE>", "u(0, y, t) = <E>", "mean(u) = 1"],
    "EXTRA": [
        *[""] * 4,
        "exact u = <GIVEN>",
        "U = <VECTOR> before t = 0",
        "guess U = <VECTOR>",
        'data "a.csv" +- <NUMBER>',
        'data "a.csv": u = <COLUMN> +- <E>*<COLUMN> as student(<E>)',
        'data "a.csv" as negative_binomial(<GIVEN>): u = <COLUMN> as poisson, v = "T"',
        "unknown p ~ <NUMBER> +- <NUMBER>; unknown q in [p, <GIVEN>]; v = ((1 if x < q else p)*u_x)_x <PLACE>",
        'data "a.csv": t = <COLUMN>, <E> = <COLUMN> +- <COLUMN>',
        'g(t) = table("a.csv", "t", <COLUMN>, linear); v = g(<GIVEN>) <PLACE>',
        'data "a.csv": p = <COLUMN>, u = <COLUMN> where <FILTER>',
        'g(t, p) = table("a.csv", "t", <COLUMN>, <COLUMN>, <KIND>) where <FILTER>; v_t = g where <TEST>',
        'k(x, y) = table("a.csv", "x", <COLUMN>, "T"); u = k <PLACE>, p = <NUMBER>',
    ],
    "LIST": ["{0.25, <NUMBER>}", '{"a", "b"}', "[0, <NUMBER>]", 'values("a.csv", <COLUMN>) where <FILTER>'],
    "FILTER": ["<COLUMN> > <NUMBER>", '<COLUMN> is "3"', '"u" is not "1"', "<FILTER> and not <FILTER>", "<TEST>"],
    "KIND": ["impulse", "linear", "step"],
    "COLUMN": ['"T"', '"u"', "column(<NUMBER>)", "<FUNCTION>(<COLUMN>)", "<COLUMN>*<NUMBER>"],
    "PLACE": ["at x = 0", "on boundary", "elsewhere", "at t = <NUMBER>", "on <SHAPE>", "on boundary where <TEST>"],
    "SHAPE": [
        "box((0, 0), (1, 1))",
        "disk((0, 0.5), <NUMBER>)",
        "ellipse((0, 0), (1, <NUMBER>))",
        "polygon((0, 0), (1, 0), (<NUMBER>, 1))",
        "(<SHAPE> - <SHAPE>)",
        "(<SHAPE> + <SHAPE>)",
        "(<SHAPE> & <SHAPE>)",
    ],
    "NUMBER": ["0.5", *["0.25", "1", "2", "0.3"] * 4, "0", "-1", "pi", "1e-300", "1e299", "999", "0.123456789", "2j"],
    "COORDINATE": [*["x", "y", "t"] * 3, "a"],
    "FUNCTION": "sin cos tan tanh sech asin exp log log10 sqrt abs sign erf heaviside conj re im f".split(),  # noqa: SIM905
    "GIVEN": [
        "<COORDINATE>",
        "<NUMBER>",
        "<FUNCTION>(<GIVEN>)",
        "(<GIVEN> + <GIVEN>)",
        "<GIVEN>*<GIVEN>",
        "(<GIVEN>)^<NUMBER>",
        "max(<GIVEN>, <GIVEN>)",
        "(<GIVEN> if <TEST> else <GIVEN>)",
    ],
    "TEST": ["x < 0.5", "<GIVEN> > <GIVEN>", "0 < <E> <= 1", "inside(<SHAPE>)", "not <TEST>", "<TEST> or <TEST>"],
    "E": [
        *["u", "v", "u_x", "k", "a", "<GIVEN>", "<GIVEN>", "<FUNCTION>(<E>)", "(<E> - <E>)", "<E>*<E>", "<E>/<E>"],
        *["(<E>)^(<E>)", "(<E>)²", "(<E>)_<COORDINATE>", "diff(<E>, <COORDINATE>, 2)", "d/dx(<E>)", "∂(<E>)/∂t"],
        *["laplace(<E>)", "∇·(<VECTOR>)", "curl(<VECTOR>)", "norm(<VECTOR>)", "dot(<VECTOR>, <VECTOR>)", "f'(<E>)"],
        *["min(<E>, <E>)", "atan2(<E>, <E>)", "(<E> if <TEST> else <E>)", "integral(<E>)", "mean(<E> <PLACE>)"],
        *[
            "u(x, y, t - <E>)",
            "diff(<E>, t, <ORDER>)",
            "u(<NUMBER>, y, t)",
            "trace(<TENSOR>)",
            "integral(<KERNEL> for s in [<GIVEN>, <GIVEN>])",
        ],
    ],
    "KERNEL": ["u(s, y, t)", "u(x - s, y, t)", "u(s, y, t)/sqrt(x - s)", "s*<E>", "<FUNCTION>(x - s)*<KERNEL>"],
    "VECTOR": ["(u, v)", "(<E>, <E>)", "grad(<E>)", "<E>*<VECTOR>", "div(<TENSOR>)", "dot(<VECTOR>, <TENSOR>)"],
    "TENSOR": ["identity", "grad(<VECTOR>)", "sym(<TENSOR>)", "outer(<VECTOR>, <VECTOR>)", "(<TENSOR> + <TENSOR>)"],
}
TOKEN = re.compile(r'"[^"]*"|\w+|\s+|.')
STRAY = [
    *"()[],=+-*/^'_:~<>&#∇∂²·−π\n\t\0\u2028.@",
    " in ",
    " at ",
    " if ",
    "+-",
    "1e999",
    "9^9^9",
    "normal",
    "dx",
    "Δu",
]


def generated(rng, rule="FILE", depth=0):
    choice = RULES[rule][0] if depth > 4 and rng.random() < 0.8 else rng.choice(RULES[rule])
    return re.sub(r"<([A-Z]+)>", lambda found: generated(rng, found[1], depth + 1), choice)


def mutated(rng, text):
    tokens = TOKEN.findall(text)
    for _ in range(rng.randint(1, 2)):
        here, there = rng.randrange(len(tokens)), rng.randrange(len(tokens))
        alike = [token for token in tokens if token.isidentifier() == tokens[here].isidentifier()]
        tokens[here] = rng.choice(["", tokens[here] * 2, tokens[there], rng.choice(STRAY), *rng.choices(alike, k=3)])
    return "".join(tokens)


def case(seed):
    rng = random.Random(seed)
    return mutated(rng, generated(rng)) if seed % 2 else generated(rng)


def outcome(text, folder):
    """The class of the error, or "compiled" for a model whose every expression can be computed."""
    start = time.process_time()
    try:
        model = compile_model(text, folder=folder)
    except Error as error:
        assert error.cause in str(error)
        result = type(error).__name__
    else:
        terms = [term.residual for term in (*model.equations, *model.conditions)]
        Program([*terms, *model.continuous, *(one.integrand for one in model.integrals)])
        result = "compiled"
    assert time.process_time() - start < SLOW, "too slow"
    return result


@pytest.mark.parametrize("first", [0, 200])
def test_only_the_compilers_own_errors_come_out(tmp_path, first):
    (tmp_path / "a.csv").write_text(READINGS)
    counts = Counter(outcome(case(seed), tmp_path) for seed in range(first, first + 200))
    assert min(counts["compiled"], counts["ParseError"], counts["CompileError"]) >= 10


def test_a_material_whose_test_is_always_true(tmp_path):
    text = """x in [0, 1]; y in [0, 1]; t in [0, 1]; U = (u, v)
        f(s) = sign(sin(0.5) if not inside(box((0, 0), (1, 1))) else 2)*s
        U_t = (norm(U) if x < 0.5 else f'(u))*div(outer(U, U))"""
    assert outcome(text, tmp_path) in ("compiled", "CompileError")


def test_a_condition_whose_field_stands_only_in_a_mean_on_an_infinite_interval(tmp_path):
    text = """x in [0, inf]; y in [0, 1]; t in [0, 1]; field u, v; u_t = 1; v_t = u(2, y, t)
        mean(u on boundary where x < 0.5) = u on boundary"""
    assert outcome(text, tmp_path) == "compiled"


def test_a_scale_that_underflows_does_not_hang(tmp_path):
    text = """x in [0, inf]; y in [0, 1]; t in [0, 1]; field u, v; U = (u, v)
        U_t = (dot(U, u*grad(u)), dot(U, (u, u))^v*x^2j); dn(u) = v on polygon((0, 0), (1, 0), (1, 1))"""
    assert outcome(text, tmp_path) == "compiled"


if __name__ == "__main__":
    from long_run import main

    sys.exit(main(case, outcome, READINGS, *map(int, sys.argv[1:])))
