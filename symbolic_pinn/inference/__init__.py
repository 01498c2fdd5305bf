"""Estimates and their uncertainty, over any forward model that gives predictions and their Jacobian."""

from symbolic_pinn.inference.descent import Predict
from symbolic_pinn.inference.fitting import fit
from symbolic_pinn.inference.formatting import format_estimate
from symbolic_pinn.inference.posterior import noise_levels
from symbolic_pinn.inference.profile import profile_interval
from symbolic_pinn.inference.residuals import looks_like_noise
from symbolic_pinn.inference.result import Estimate, Fit
from symbolic_pinn.inference.summary import summarize
from symbolic_pinn.ir.unknowns import ParameterVector

__all__ = [
    "Estimate",
    "Fit",
    "ParameterVector",
    "Predict",
    "fit",
    "format_estimate",
    "looks_like_noise",
    "noise_levels",
    "profile_interval",
    "summarize",
]
