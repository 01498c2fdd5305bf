"""Switches that depend on the fields of an ODE: events, jumps, kinks, sliding, and narrow features."""
