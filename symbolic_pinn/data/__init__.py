"""Text and tables from files. Nothing here knows of equations."""

from symbolic_pinn.data.columns import read_columns, read_units
from symbolic_pinn.data.files import read_text

__all__ = ["read_columns", "read_text", "read_units"]
