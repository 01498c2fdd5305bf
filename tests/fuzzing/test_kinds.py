"""Generated and mutated problems of every kind of statement, taken through the checks, the printers and the `Form`.

For a long run: python tests/fuzzing/test_kinds.py COUNT [FIRST_SEED]
"""

import importlib.util
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from symbolic_pinn.compiler import compile_model
from symbolic_pinn.errors import Error
from symbolic_pinn.ir.build import build
from symbolic_pinn.ir.features import FormFeatures
from symbolic_pinn.symbolic import checks, printing

spec = importlib.util.spec_from_file_location("fuzzing", Path(__file__).with_name("test_fuzzing.py"))
fuzzing = importlib.util.module_from_spec(spec)
spec.loader.exec_module(fuzzing)

ROWS = [
    f"{n},{site},{t},{x},{1 + n * t + x},{n + 2}" for n, site in enumerate("ab", 1) for t in (0, 1, 2) for x in (0, 1)
]
READINGS = "\n".join(["n,site,t,x,u,count", *ROWS])
# <X> is the problem's own coordinate, and <U> its field.
RULES = {
    "FILE": [
        "t in [0, <END>]\n<PARAMETER>\n<UNKNOWN>\nu' = <PAST>\n<START>\n<EVENT>\n<DATA>",
        "t in [0, 2]\n<UNKNOWN>\ndiff(u, t, <ORDER>) = <E>\n<START>\n<DATA>",
        "t in [0, 2]\n<PARAMETER>\nu'' = <E>\nu(0) = 1; u'(0) = <N>\n<EVENT>",
        "x in [<LOW>, <END>]\n<PARAMETER>\n<UNKNOWN>\nu'' = <NONLOCAL>\n<ENDS>",
        "x in [<LOW>, <END>]\n<EIGENVALUE>\n-u'' + <G>*u = E*u\n<ENDS>",
        "x in [0, 1]\nmax(u'' - <E>, <G> - u) = 0\n<ENDS>",
        "x in [0, 1]; t in [0, 2]\n<PARAMETER>\nu_t = ((1 + <G>)*u_x)_x + <NONLOCAL>\n<ENDS>\n<START>\n<DATA>",
        "x in [0, s]; t in [0, 2]\nfield u, s(t)\nu_t = u_xx + <E>\nu = 1 at x = 0; u = 0 at x = s\n<FRONT>\n<START>",
        "(x, y) in disk((0, 0), <N>)\n<PARAMETER>\nlaplace(u) = <G>*<PLANE>\n<WALLS>",
        "x in [0, 1]; y in [0, 1]\ndiv((2 + <PLANE>)*grad(u)) = 1\n<WALLS>",
    ],
    "WALLS": ["u = <PLANE> on boundary where <PATCH>\nu = 0 elsewhere"],
    "LOW": ["0", "0", "0", "-inf", "<N>"],
    "END": ["2", "2", "2", "2", "inf", "<N>", "k", "a"],
    "ORDER": ["0.5", "1.5", "a", "k", "<N>"],
    "PARAMETER": [
        *["k = 2"] * 4,
        "parameter k in [1, <N>]",
        "parameter k in {1, 2, <N>}",
        'parameter k in {"a", "b"}',
        'parameter k in values("a.csv", "n")',
        'parameter k in values("a.csv", "site") where "t" > <N>',
    ],
    "UNKNOWN": [
        *["a = 0.5"] * 4,
        "unknown a ~ <N> +- <N>",
        "unknown b; unknown a > b",
        "unknown a(k) > 0",
        'a(k) = table("a.csv", "n", "count")',
        'a(t) = table("a.csv", "t", "t", impulse)',
        'a(t, x) = table("a.csv", "t", "x", "u") where "n" == 1',
    ],
    "EIGENVALUE": ["eigenvalue E", "eigenvalue E ~ <N>", "parameter k in {1, <N>}\neigenvalue E(k)"],
    "START": ["u = 1 at t = 0", "u = 1 at t = 0", "u = <G> before t = 0", "u = 1 before t = <N>; u = 2 at t = 0"],
    "ENDS": ["u = 0 on boundary", "u = 0 on boundary", "u = 1 at x = <LOW>; u_x = <N> at x = <END>"],
    "FRONT": ["s' = -u_x at x = s; s = <N> at t = 0", "s' = <E> at x = s; s(0) = 1", "s = 1 + <G>"],
    "EVENT": ["", "", "when u < <N>: u = <E>", "when <TEST>: u' = -0.8*u', u = <G>"],
    "DATA": [
        *[""] * 3,
        'data "a.csv" where "site" is "a"',
        'data "a.csv" where "site" is not "a" and "t" > <N>',
        'data "a.csv": k = "n", u = "u" +- <NOISE>',
        'data "a.csv": k = "site", <E> = "count" as <LAW>',
        'data "a.csv": u = "u" +- <NOISE> as student(<N>)',
    ],
    "NOISE": ["<N>", "sigma", "0.05*u", 'sqrt(sigma^2 + (<N>*"u")^2)', "<E>"],
    "LAW": ["poisson", "negative_binomial(phi)", "student(4)", "negative_binomial(<E>)"],
    "PAST": [
        "<E>",
        "<E>*u(t - <LAG>)",
        "u'(t - <LAG>) + <PAST>",
        "integral(<KERNEL>*u(r) for r in [<LIMIT>, <LIMIT>])",
        "<FUNCTION>(<PAST>)",
        "(<PAST>)_t",
    ],
    "LAG": ["1", "<N>", "a", "k", "<E>"],
    "NONLOCAL": ["<E>", "<E>", "integral(<KERNEL>*<AT> for r in [<LIMIT>, <LIMIT>])", "<E>*<NONLOCAL>", "mean(<E>)"],
    "AT": ["u(r)", "u(r, t)", "u(x, r)", "u(x - r)"],
    "KERNEL": ["exp(r - <X>)", "(<X> - r)^(-<N>)", "<FUNCTION>(<X> - r)", "log(abs(<X> - r))", "<G>", "r*<KERNEL>"],
    "LIMIT": ["0", "0", "<X>", "<X>", "1", "<N>", "<X> - <N>", "inf", "a"],
    "N": ["0.5", *["0.25", "1", "2", "0.3"] * 4, "0", "-1", "pi", "1e-9", "1e-300", "1e299", "999", "2j"],
    "FUNCTION": "floor gamma exp tanh sech abs sign log sqrt sin atan erf".split(),  # noqa: SIM905
    "G": [
        *["<X>", "<N>", "k", "a", "<FUNCTION>(<G>)", "(<G> + <G>)", "<G>*<G>", "<G>/<G>", "(<G>)^<N>", "mod(<G>, <G>)"],
        *[
            "bessel<KIND>(<N>, <G>)",
            "bessel<KIND>(<G>, <X>)",
            "(<G> if <G> < <G> else <G>)",
            "exp(-((<X> - 0.3)/<N>)^2)",
        ],
    ],
    "KIND": list("jyik"),
    "E": [
        *["u", "u", "<G>", "<G>*u", "(<E> - <E>)", "<E>*<E>", "<FUNCTION>(<E>)", "mod(<E>, <N>)", "min(<E>, <E>)"],
        *["(<E> if <TEST> else <E>)", "diff(1 if u > 0 else exp(<E>), <X>)", "diff(<E>, k)", "besselj(1, <E>)"],
    ],
    "TEST": ["u < 0.5", "<E> > <G>", "<X> > <G> and <TEST>", "not <TEST>"],
    "PLANE": [
        *["x", "y", "exp(-((x - 0.3)^2 + y^2)/<N>)", "<FUNCTION>(<PLANE>)", "(<PLANE> - <PLANE>)", "<PLANE>/<N>"],
        *["mod(floor(2*x) + floor(y/<N>), 2)", "(1 if <PATCH> else 0)"],
    ],
    "PATCH": ["y > 0.999999", "abs(atan2(y, x) - 1) < <N>", "<PLANE> < <N>", "<PATCH> and <PATCH>", "not <PATCH>"],
}
STRAY = [" for ", " before ", " as ", " is ", " when ", " where ", "{", "}", "inf", "[s]", "+-", "parameter "]


def case(seed):
    rng = random.Random(seed)
    template = rng.choice(RULES["FILE"])
    rules = RULES | {"X": re.findall(r"\b([xt])\b(?=(?:, y\))? in)", template)}

    def generated(text, depth):
        def pick(found):
            choices = rules[found[1]]
            return generated(choices[0] if depth > 2 and rng.random() < 0.8 else rng.choice(choices), depth + 1)

        return re.sub(r"<([A-Z]+)>", pick, text)

    text = generated(template, 0)
    if seed % 8 == 1:
        cut = rng.randrange(len(text))
        return text[:cut] + rng.choice(STRAY) + text[cut:]
    return fuzzing.mutated(rng, text) if seed % 4 == 3 else text


def outcome(text, folder):
    start = time.process_time()
    try:
        model = compile_model(text, folder=folder)
        assert printing.describe(model) and printing.model_latex(model)
        form = build(model, analysis=checks.check(model))
        if not (form.variants or form.mapped):
            found = FormFeatures(form)(form.vector.scalars(form.vector.start()))
            assert np.isfinite(found.boxes).all()
        result = "built"
    except Error as error:
        assert error.cause in str(error)
        result = type(error).__name__
    assert time.process_time() - start < 2 * fuzzing.SLOW, "too slow"
    return result


def test_only_the_compilers_own_errors_come_out(tmp_path):
    (tmp_path / "a.csv").write_text(READINGS)
    counts = Counter(outcome(case(seed), tmp_path) for seed in range(150))
    assert min(counts["built"], counts["ParseError"], counts["CompileError"]) >= 10


def test_switches_that_pile_up_are_refused_quickly(tmp_path):
    text = "x in [0, 2]; -u'' = mod(1, besselj(0.5, gamma(x))); u = 0 on boundary"
    assert outcome(text, tmp_path) == "LimitError"


def test_a_coefficient_that_is_taken_modulo_zero_is_refused(tmp_path):
    for coefficient in ("mod(0.5, floor(x))", "mod(x, k*mod(x, x))"):
        assert (
            outcome(f"x in [0, 1]; max(u'' - u, {coefficient} - u) = 0; u = 0 on boundary", tmp_path) == "CompileError"
        )


if __name__ == "__main__":
    from long_run import main

    sys.exit(main(case, outcome, READINGS, *map(int, sys.argv[1:])))
