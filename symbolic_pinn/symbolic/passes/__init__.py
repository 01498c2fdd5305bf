"""Passes over expanded terms: materials, interface conditions and the canonical form."""
