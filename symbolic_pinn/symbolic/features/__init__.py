"""Bounds of expressions over boxes, and the search for their switches and narrow features."""
