import pytest

from symbolic_pinn import compiler, solution
from symbolic_pinn.solver.family.lockstep.solver import Lockstep


@pytest.fixture
def solved():
    def solve(text, data=None, **settings):
        result = solution.solve(compiler.compile_model(text, data=data), **settings)
        assert result.converged, result.message
        return result

    return solve


@pytest.fixture(params=["in lockstep", "one by one"])
def either_way(request, monkeypatch):
    """Runs a test on both ways of solving the members of a family of ODEs."""
    if request.param == "one by one":
        monkeypatch.setattr(Lockstep, "of", lambda *_: None)
