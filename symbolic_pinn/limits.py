"""The stated limits on a problem's text. All lie far above real use."""

from symbolic_pinn.errors import LimitError, Span

CHARACTERS = 1_000_000  # in a file, comments included
TOKENS = 30_000  # names, numbers and operators in a file
NAME = 200  # characters in a name or a number
NESTING = 50  # levels of brackets and operators in one statement
DEPTH = 100  # levels once definitions are expanded
SIZE = 50_000  # nodes in one expanded expression, and components in one tensor
WORK = 100_000  # steps spent on expanding a whole file
ORDER = 12  # of a derivative
RANK = 4  # of a tensor
DIMENSION = 128  # coordinates
EXPONENT = 10_000  # of a power of anything but a constant
MAGNITUDE = 300  # numbers lie within 10^-MAGNITUDE and 10^MAGNITUDE, or are zero
MODES = 200
MATERIALS = 128
EXPERIMENTS = 100_000  # combinations of listed values
VARIANTS = 2_000  # of those that each need a geometry of their own
IMPULSES = 20_000  # of one table, in one experiment
SWITCHES = 1_000_000  # of one test or step, along one coordinate

ROUND_OFF = 1e-9  # relative: positions and values that differ by less are meant to be the same


def enforce(count: float, limit: int, what: str, fix: str, span: Span | None = None) -> None:
    """Refuse a count that is past its limit."""
    if count > limit:
        raise LimitError(f"{what}: the limit is {limit:,}", span, fix)
