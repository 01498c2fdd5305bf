"""An obstacle at the boundary, which is a condition like any other but leaves a singularity where contact ends."""

from symbolic_pinn.solver.spectral.least_squares.scheme import LeastSquares
from symbolic_pinn.solver.spectral.scheme import ErrorEstimate, Pair

_SLOW = 6.0  # by how much the usual estimate falls short at that singularity, r^1.5, which a higher degree hardly helps


class BoundaryContact(LeastSquares):
    def estimate(self, pair: Pair) -> ErrorEstimate:
        found = super().estimate(pair)
        return found._replace(error=_SLOW * found.error, excess=_SLOW * found.excess)
