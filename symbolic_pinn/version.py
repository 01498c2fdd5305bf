"""The package's version, which saved files and reports state."""

__version__ = "0.1.0"
