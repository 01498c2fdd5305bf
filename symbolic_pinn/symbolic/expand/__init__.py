"""Expansion of syntax trees into scalar expressions, places and shapes."""
