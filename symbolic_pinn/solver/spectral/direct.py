"""A problem with nothing to fit."""

from collections.abc import Sequence

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.solver.spectral.discretisation import Discretisation
from symbolic_pinn.solver.spectral.error import Pair, converge
from symbolic_pinn.solver.spectral.forward import enriched, solve_fields
from symbolic_pinn.solver.spectral.options import NewtonOptions
from symbolic_pinn.solver.spectral.space.fields import Slab
from symbolic_pinn.solver.spectral.trajectory import Trajectory


def checked(disc: Discretisation, task: NewtonOptions, coarse: Trajectory) -> Trajectory | None:
    """The richer run that a run is judged by, if it is worth judging."""
    if not coarse.whole or coarse.score > max(1e3 * task.target, 1e-2) or disc.request.expired:
        return None
    fine = enriched(disc, task, coarse.slabs, nudge=0.0 if disc.statement.march else min(30 * disc.request.tol, 0.1))
    return fine if fine.whole else None


def _hints(last: Pair) -> Sequence[Slab]:
    """Above three dimensions the richer run is the next step anyway."""
    if not last.coarse.whole:
        return ()
    return last.fine.slabs if last.fine and last.fine.slabs[0].basis.dimension > 3 else last.coarse.slabs


def solve_direct(disc: Discretisation, setting: ParameterValues, start: Sequence[Slab]) -> SolveResult:
    def attempt(target: float, last: Pair | None) -> Pair:
        task = NewtonOptions(setting, target)
        coarse = solve_fields(disc, task, disc.first_basis(disc.request.tol), _hints(last) if last else start)
        return Pair(coarse, checked(disc, task, coarse))

    return converge(disc, attempt)
