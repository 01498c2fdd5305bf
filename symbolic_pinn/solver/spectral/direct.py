"""A problem with nothing to fit."""

from collections.abc import Sequence

from symbolic_pinn.solver.kernels import Setting
from symbolic_pinn.solver.result import Outcome
from symbolic_pinn.solver.spectral.discretisation import Workshop
from symbolic_pinn.solver.spectral.error import Pair, converge
from symbolic_pinn.solver.spectral.forward import enriched, solve_fields
from symbolic_pinn.solver.spectral.options import Task
from symbolic_pinn.solver.spectral.space.fields import Window
from symbolic_pinn.solver.spectral.trajectory import Run


def checked(shop: Workshop, task: Task, coarse: Run) -> Run | None:
    """The richer run that a run is judged by, if it is worth judging."""
    if not coarse.whole or coarse.score > max(1e3 * task.target, 1e-2) or shop.request.expired:
        return None
    fine = enriched(shop, task, coarse.windows, nudge=0.0 if shop.statement.march else min(30 * shop.request.tol, 0.1))
    return fine if fine.whole else None


def _hints(last: Pair) -> Sequence[Window]:
    """Above three dimensions the richer run is the next step anyway."""
    if not last.coarse.whole:
        return ()
    return last.fine.windows if last.fine and last.fine.windows[0].basis.dimension > 3 else last.coarse.windows


def solve_direct(shop: Workshop, setting: Setting, start: Sequence[Window]) -> Outcome:
    def attempt(target: float, last: Pair | None) -> Pair:
        task = Task(setting, target)
        coarse = solve_fields(shop, task, shop.first_basis(shop.request.tol), _hints(last) if last else start)
        return Pair(coarse, checked(shop, task, coarse))

    return converge(shop, attempt)
