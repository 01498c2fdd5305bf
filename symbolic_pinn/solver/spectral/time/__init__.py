"""Time stepping: Radau IIA collocation on a semi-discrete system, with dense output and sensitivities."""
