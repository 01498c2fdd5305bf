"""The canonical problem: what the symbolic passes produce and every later stage reads.

Expressions are real, scalar SymPy expressions over the atoms of `atoms.py`. Definitions, operators and vectors are
expanded, and a complex field is two real ones. Points are (N, coordinates) float64 arrays in the user's units.
"""

from symbolic_pinn.symbolic.model.context import Context, Model, Quantity, Source
from symbolic_pinn.symbolic.model.domain import Coordinate, Place, entry_name
from symbolic_pinn.symbolic.model.names import (
    Field,
    History,
    ListedTable,
    Table,
    Unknown,
    UnknownFunction,
    UserFunction,
)
from symbolic_pinn.symbolic.model.readings import Family, Noise, Observation
from symbolic_pinn.symbolic.model.terms import (
    Event,
    FractionalDerivative,
    Integral,
    LineIntegral,
    Load,
    Shifted,
    Spectrum,
    Term,
)

__all__ = [
    "Context",
    "Coordinate",
    "Event",
    "Family",
    "Field",
    "FractionalDerivative",
    "History",
    "Integral",
    "LineIntegral",
    "ListedTable",
    "Load",
    "Model",
    "Noise",
    "Observation",
    "Place",
    "Quantity",
    "Shifted",
    "Source",
    "Spectrum",
    "Table",
    "Term",
    "Unknown",
    "UnknownFunction",
    "UserFunction",
    "entry_name",
]
