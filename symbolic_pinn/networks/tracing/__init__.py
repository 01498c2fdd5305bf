"""Recording a network's `forward` as nodes, by calling it with a tensor that intercepts torch's functions."""

from symbolic_pinn.networks.tracing.builders import ACROSS_POINTS, NoRule
from symbolic_pinn.networks.tracing.fusion import fused
from symbolic_pinn.networks.tracing.tracer import trace, uncompiled

__all__ = ["ACROSS_POINTS", "NoRule", "fused", "trace", "uncompiled"]
