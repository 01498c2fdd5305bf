"""The deep solver: every weight of a small network is trained, by damped Gauss-Newton unless the user says otherwise."""

from symbolic_pinn.solver.deep.network import DeepNetwork
from symbolic_pinn.solver.deep.training import solve

__all__ = ["DeepNetwork", "solve"]
