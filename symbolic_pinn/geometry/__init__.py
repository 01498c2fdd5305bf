"""Shapes, their samples and their quadrature rules. They know nothing of equations."""

from symbolic_pinn.geometry.box import Box
from symbolic_pinn.geometry.polygon import Polygon
from symbolic_pinn.geometry.primitives import Ball, Cylinder, Ellipse, HalfSpace, Implicit
from symbolic_pinn.geometry.samples import Samples
from symbolic_pinn.geometry.shape import Shape

__all__ = ["Ball", "Box", "Cylinder", "Ellipse", "HalfSpace", "Implicit", "Polygon", "Samples", "Shape"]
