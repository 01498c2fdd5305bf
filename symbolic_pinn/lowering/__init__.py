"""Canonical expressions as torch: residuals, the derivatives that they need, and loss terms."""
