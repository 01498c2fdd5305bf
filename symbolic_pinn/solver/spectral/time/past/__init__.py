"""Delays, memory integrals and fractional derivatives, as linear operators on the steps already taken."""
