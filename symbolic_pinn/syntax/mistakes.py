"""What a parse error most likely means, and how to fix it."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from lark import Token

from symbolic_pinn.errors import ParseError, Span
from symbolic_pinn.syntax import lacking

_ENDS_VALUE = {"NAME", "NUMBER", "UNIT", "RPAR", "SUFFIX", "PRIMES", "SUPERSCRIPT", "PARTIAL_BY"}
_STARTS_VALUE = {"NAME", "NUMBER", "OPERATOR", "PARTIAL", "DIFFERENTIAL"}
_STATEMENTS = "a line is a declaration such as `x in [0, 1]`, a definition, an equation or a condition"
_INEQUALITY = "write an obstacle u >= g as `min(-laplace(u) - f, u - g) = 0`, and a bound as `unknown a > 0`"
_QUOTES = 'put paths and column names in double quotes: `data "readings.csv": t = "Time"`'
_EVENT = "an event is written `when y < 0: y' = -0.8*y'`, with commas between the values that it sets"
_CHARACTERS = {
    "|": "write `abs(x)`, `norm(U)`, `a or b`, or join shapes with `+`",
    "\\": "LaTeX is not read: write `kappa*laplace(u)`; to go on to the next line, end this one with an operator",
    '"': "close the quotation marks on the same line",
    "!": "write a factorial as `gamma(n + 1)`, and a negation as `not`",
    "%": 'write a remainder as `mod(a, b)`, 6% as 0.06, and a relative noise as `C = "Conc" +- 0.06*"Conc"`',
    "∞": "write `inf`",
    "∫": "write `integral(expr)`",
    ".": "write a product with `*` and a scalar product as `dot(a, b)`; functions have plain names such as `sin`",
    "_": "a derivative is written `u_x`, `u_xt` or `(k*u_x)_x`",
}


def unexpected_character(character: str, span: Span) -> ParseError:
    """The error for a character that starts no token."""
    if lack := lacking.CALLS.get({"∑": "sum", "∏": "prod"}.get(character, "")):
        return ParseError(lack.cause, span, lack.way)
    fix = _CHARACTERS.get(character, "remove it, or start a comment with #")
    return ParseError(f"unexpected character {character!r}", span, fix)


def track_brackets(token: Token, opened: list[Token]) -> None:
    """Keeps `opened` as the stack of brackets that are open after the token."""
    if token in ("(", "[", "{"):
        opened.append(token)
    elif token in (")", "]", "}") and opened:
        opened.pop()


def unexpected_token(token: Token, before: Sequence[Token], span: Callable[[Token], Span]) -> ParseError:
    """The error for a token that cannot follow those before it."""
    start = max((i + 1 for i, earlier in enumerate(before) if earlier.type == "_NEWLINE"), default=0)
    line = before[start:]
    opened: list[Token] = []
    for earlier in line:
        track_brackets(earlier, opened)
    if asked := _request(token, line):
        return ParseError(asked[1].cause, span(asked[0]), asked[1].way)
    if (quote := _opening_quote([*line, token])) is not None:
        return ParseError("single quotes mark derivatives, not text", span(quote), _QUOTES)
    if opened and (token.type in ("$END", "_NEWLINE") or token.line != line[-1].line):
        return ParseError(f"this `{opened[-1]}` is never closed", span(opened[-1]), "add the closing bracket")
    relation = next((each for each in line if each.type == "RELATION" and each != "=="), None)
    ended = token.type in ("$END", "_NEWLINE") or token in ("at", "on", "where", "elsewhere")
    if relation and ended and "=" not in line and line[0].type not in ("_WHEN", "_DATA", "_UNKNOWN"):
        return ParseError("a line states an equation, not an inequality", span(relation), _INEQUALITY)
    if token.type not in ("$END", "_NEWLINE"):
        return ParseError(*_diagnose(token, line, bool(opened), span(token)))
    if not line:
        return ParseError("the expression is empty", fix="write one such as `u` or `-k*u_x`")
    if line[0].type == "_WHEN":
        return ParseError("this event sets nothing", span(line[-1]), _EVENT)
    if line[-1].type in _ENDS_VALUE and "=" not in line:
        return ParseError("this line has no `=`", span(line[-1]), "an equation has two sides, as in `u_t - u_xx = 0`")
    if any(earlier.type == "_IF" for earlier in line) and line[-1].type in _ENDS_VALUE:
        return ParseError("`if` has no `else`", span(line[-1]), "write `a if x < 0.5 else b`")
    return ParseError(
        f"the statement stops short after `{line[-1]}`", span(line[-1]), f"write what follows `{line[-1]}`"
    )


def _request(token: Token, line: Sequence[Token]) -> tuple[Token, lacking.Lack] | None:
    """The word that asks for something that the language lacks."""
    if not line:
        return None
    if line[0] in lacking.STATEMENTS and "=" not in line and (len(line) == 1 or line[1] in (":", "(")):
        return line[0], lacking.STATEMENTS[line[0]]
    if token == "elif":
        return token, lacking.STATEMENTS[token]
    if token == ")" and len(line) > 1 and line[-1] == "(" and line[-2] in lacking.CALLS:
        return line[-2], lacking.CALLS[line[-2]]
    return (token, lacking.INDEXING) if token == "[" and line[-1].type == "NAME" and "=" in line else None


def _opening_quote(line: Sequence[Token]) -> Token | None:
    """A prime that follows no value, or stands apart after the word `data`."""
    for before, token in pairwise(line):
        apart = before == "data" and before.end_pos != token.start_pos
        if token.type == "PRIMES" and (apart or before.type not in _ENDS_VALUE):
            return token
    return None


def _diagnose(token: Token, line: Sequence[Token], bracketed: bool, span: Span) -> tuple[str, Span, str]:
    kinds = {earlier.type for earlier in line}
    cause, fix = f"unexpected `{token}`", _STATEMENTS
    if not line:
        if token.type in ("TIMES", "SLASH", "_AT", "_ELSE"):
            fix = "to continue a statement, end the line before with an operator or a comma"
    elif "_WHEN" in kinds and "COLON" not in kinds or token == "when":
        fix = _EVENT
    elif token == "=" and kinds & {"_WHERE", "_IF"}:
        fix = "a test compares with `<`, `>` or `==`; a face is `at x = 0`"
    elif token == "=" and "_UNKNOWN" in kinds:
        fix = "a starting guess is written `unknown a ~ 1`"
    elif token == "=":
        fix = "write one equation a line; a place is written `u = 0 at x = 1`"
    elif line[-1].type == "NAME" and line[-1] in ("at", "on", "if", "else", "where", "in"):
        fix = f"write a value before `{line[-1]}`"
    elif line[-1] == "data" and len(line) == 1:
        fix = 'put the path in double quotes: `data "readings.csv"`'
    elif kinds & {"FIELD", "_UNKNOWN", "SYSTEM"} and token.type == "NAME":
        fix = "separate names with commas, and write products with `*`"
    elif line[-1].type in _ENDS_VALUE and token.type in _STARTS_VALUE:
        cause, fix = f"an operator is missing before `{token}`", f"write a product with `*`: `{line[-1]}*{token}`"
        if line[-1].type == "NUMBER" and token.type == "NAME":
            fix += f"; if `{token}` is a unit, write `{line[-1]}[{token}]`"
    elif token.type in ("AND", "OR") and "_AT" in kinds:
        fix = "write one condition for each face, or `on boundary`; a point is `at x = 0, y = 0`"
    elif token.type == "_POWER" and "OPERATOR" in kinds:
        fix = "bracket what is meant: `(∇²u)^2` or `∇²(u^2)`"
    elif token.type == "PRIMES":
        fix = _QUOTES
    elif token.type == "_PLUS_MINUS":
        cause = "`+-` has no meaning in an expression"
        fix = "`+-` states a noise on a `data` line, or a prior on an `unknown` line; to subtract, write `a - b`"
    elif token == "{":
        fix = "group with round brackets; a derivative is `u_xx`, and a list is `parameter k in {1, 2}`"
    elif line[0].type == "_PARAMETER" and "_IN" not in kinds:
        fix = "declare each on a line of its own, as in `parameter k in [0, 1]` or `parameter k in {1, 2}`"
    elif line[-1].type == "IS":
        fix = '`is` takes a word in quotes, as in `"site" is "north"`; numbers are compared with `==`'
    elif token.type == "UNIT" or token.startswith("["):
        fix = "square brackets are for intervals and for units, as in `x in [0, 20[cm]]`; other brackets are round"
    elif token in (")", "]") and not bracketed:
        cause, fix = f"this `{token}` closes nothing", "remove it, or add the opening bracket"
    elif token == "," and not bracketed:
        fix = "write one statement a line, and decimals with a point"
    elif token.type == "RELATION":
        fix = "an equation has a single `=`; a domain is `x in [0, 1]`"
    elif line[-1].type not in _ENDS_VALUE:
        fix = f"write a value after `{line[-1]}`"
    return cause, span, fix
