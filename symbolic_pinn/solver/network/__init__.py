"""The network solver: it trains neural networks on the compiled loss, by default with damped Gauss-Newton."""

from symbolic_pinn.solver.network.profile import profile
from symbolic_pinn.solver.network.result import TrainedNetwork
from symbolic_pinn.solver.network.training import solve

__all__ = ["TrainedNetwork", "profile", "solve"]
