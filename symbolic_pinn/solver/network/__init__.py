"""The deep solver: every weight of a small network is trained, by default with damped Gauss-Newton."""

from symbolic_pinn.solver.network.network import TrainedNetwork
from symbolic_pinn.solver.network.training import solve

__all__ = ["TrainedNetwork", "solve"]
