"""The examples compile, and their `exact` lines satisfy their own equations and conditions."""

from pathlib import Path

import numpy as np
import pytest
import sympy

from symbolic_pinn import compiler
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.program import Program

EXAMPLES = Path(__file__).parents[1] / "examples"
SOLVED = [path for path in sorted(EXAMPLES.glob("*.pde")) if "\nexact " in path.read_text(encoding="utf-8")]


def terms_at(model, term, found):
    """The residual's summands for the exact fields."""
    symbols = [c.symbol for c in model.coordinates]
    exact = {
        jet.symbol: sympy.diff(model.fields[jet.field].exact, *zip(symbols, jet.orders, strict=True))
        for jet in atoms.jets_in(term.residual)
    }
    exact = {
        jet: value.replace(sympy.DiracDelta, lambda *_: 0) for jet, value in exact.items()
    }  # no point is on a kink
    values = dict(zip(symbols, found.points.T, strict=True)) | {atoms.REGION: places.region_of(model, found.points)}
    return np.array(np.broadcast_arrays(*Program([s.subs(exact) for s in sympy.Add.make_args(term.residual)])(values)))


@pytest.mark.parametrize("path", SOLVED, ids=lambda path: path.stem)
def test_exact_lines_solve_their_problems(path):
    model = compiler.compile_path(path)
    for term in model.equations + model.conditions:
        if atoms.integral(0) not in term.residual.free_symbols:
            found = places.sample(model, term.place, 20, np.random.default_rng(0))
            summands = terms_at(model, term, found)
            assert len(found.points) > 0
            assert np.abs(summands.sum(axis=0)).max() <= 1e-9 * max(1, np.abs(summands).max()), term.span.text


@pytest.mark.parametrize("name", ["drag", "lift", "pressure_drop"])
def test_the_cylinders_results_are_plain_numbers(name):
    quantity = compiler.quantity(compiler.compile_path(EXAMPLES / "cylinder_flow.pde"), name)
    assert (quantity.shape, quantity.axes) == ((), ())
