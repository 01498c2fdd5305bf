"""Symmetries that the text shows, and the smaller problem that each leaves."""
