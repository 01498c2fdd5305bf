"""Which points belong to a context's places, and samples and quadrature rules on them.

Points have a column for every coordinate, and normals are zero but in space. A bare equation has no domain, so it is
sampled on the unit cube.
"""

from symbolic_pinn.geometry import Samples
from symbolic_pinn.symbolic.places.membership import (
    contains,
    materials,
    normals_at,
    region_of,
    seams,
    selects,
    space_shape,
)
from symbolic_pinn.symbolic.places.rules import cells, rule_on_cells, spatial_rule
from symbolic_pinn.symbolic.places.sampling import sample, sample_interfaces

__all__ = [
    "Samples",
    "cells",
    "contains",
    "materials",
    "normals_at",
    "region_of",
    "rule_on_cells",
    "sample",
    "sample_interfaces",
    "seams",
    "selects",
    "space_shape",
    "spatial_rule",
]
