import cProfile
import pstats
import subprocess
import sys
import time

import pytest

from symbolic_pinn import compiler
from symbolic_pinn.compiler import compile_model
from symbolic_pinn.errors import LimitError
from symbolic_pinn.ir.build import build
from symbolic_pinn.symbolic import checks

LINE = "x in [0, 1]\n"


def chain(step, count, start="a0 = x"):
    return LINE + "\n".join([start, *(step.format(new=f"a{i + 1}", old=f"a{i}") for i in range(count))])


PAST_A_LIMIT = {
    "tower": LINE + "u'' = 9^9^9",
    "literal": LINE + "u'' = 1e999999999",
    "power": LINE + "u'' = (2*x)^(9^12)",
    "power of a power": LINE + "u'' = ((2*x)^900)^900",
    "power in an exponential": LINE + "u'' = exp(x + 1e9*log(2))",
    "exponentials": LINE + "u'' = exp(exp(exp(9)))",
    "long product": LINE + "u'' = " + "*".join(["1e299"] * 5000),
    "power at a place": LINE + "f(s) = 9^s; u'' = f(9^9)",
    "order": LINE + "diff(u, x, 1e9) = 0",
    "nested orders": LINE + "diff(u_xxxxxxxx, x, 8) = 0",
    "dimension": "".join(f"x{i} in [0, 1]\n" for i in range(200)) + "laplace(u) = 0",
    "doubling definitions": chain("{new} = sin({old}) + cos({old})", 100) + "\nu'' = a100",
    "squaring numbers": chain("{new} = {old}*{old}", 100, "a0 = 3") + "\nu'' = a100",
    "doubling functions": chain("{new}(s) = {old}(s + 1) + {old}(2*s)", 40, "a0(s) = s") + "\nu'' = a40(x)",
    "doubling vectors": chain("{new} = ({old}, {old})", 100) + "\nu'' = a100",
    "deep definitions": chain("{new} = sin({old})", 500) + "\nu'' = a500",
    "definitions in reverse": "\n".join(reversed(chain("{new} = {old} + 1", 2000).split("\n"))) + "\nu'' = a2000",
    "growing derivatives": LINE + "field u; diff(tan(exp(u*sin(x*u)))/(1 + u^2), x, 12) = 0",
    "tensors": "".join(f"x{i} in [0, 1]\n" for i in range(100)) + "laplace(laplace(laplace(u))) = 0",
    "layers": LINE + "((1 if sin(9000*x) > 0 else 2)*u')' = 1",
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_quickly(case):
    start = time.process_time()
    with pytest.raises(LimitError):
        compile_model(PAST_A_LIMIT[case])
    assert time.process_time() - start < 2


def test_large_real_problems_are_within_the_limits():
    ring = "\n".join(
        f"y{i}' = (y{(i + 1) % 200} - y{i - 2 if i > 1 else i})*y{i} + 8\ny{i}(0) = {i}" for i in range(200)
    )
    assert len(compile_model("t in [0, 1]\n" + ring).equations) == 200
    series = " + ".join(f"sin({n}*pi*x)/{n}" for n in range(1, 501))
    assert len(compile_model(f"{LINE}u'' = diff({series}, x, 2)").equations[0].residual.args) == 501
    axes = [f"x{i}" for i in range(100)]
    text = f"g = sin(({' + '.join(axes)})/100) + {' + '.join(f'{x}^2' for x in axes)}; laplace(u) = laplace(g)"
    assert len(compile_model(text, coordinates=axes).equations[0].residual.args) == 102


def test_compiling_imports_no_heavy_library():
    script = (
        "import sys; from symbolic_pinn.compiler import compile_model; compile_model('x in [0, 1]; u_xx = 1'); "
        "print([name for name in ('torch', 'scipy', 'pandas', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def calls_for(fields):
    """Counted rather than timed, so that a busy machine does not matter."""
    lines = (f"c{i}_t = c{i}_xx + c{max(i - 1, 0)}; c{i} = 1 at t = 0; c{i} = 0 on boundary" for i in range(fields))
    with cProfile.Profile() as profile:
        model = compiler.compile_model("\n".join(["x in [0, 1]", "t in [0, 1]", *lines]))
        build(model, analysis=checks.check(model))
    return pstats.Stats(profile).total_calls


def test_the_front_end_is_linear_in_the_number_of_fields():
    calls_for(2)
    assert calls_for(160) < 10 * calls_for(20)
