"""The default network: frozen Legendre features on an adaptive tree of cells, with only the output layer solved for."""

from symbolic_pinn.solver.spectral.space.fields import SpectralFields

__all__ = ["SpectralFields"]
