"""Characteristic sizes of fields, unknowns and residuals."""
