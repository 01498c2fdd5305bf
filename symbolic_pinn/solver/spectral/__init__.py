"""The spectral-element solver: Galerkin in space and Radau in time, or else least squares over all coordinates."""

from symbolic_pinn.solver.spectral.space.fields import SpectralFields

__all__ = ["SpectralFields"]
