"""A problem's equations as inline SVG outlines, which look the same in any browser and need no fonts."""

from html import escape

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from symbolic_pinn.symbolic.model import Model
from symbolic_pinn.symbolic.printing.as_written import AsWritten
from symbolic_pinn.symbolic.resolve.definitions import Definition
from symbolic_pinn.symbolic.resolve.vocabulary import SHAPES
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node

_FONT = FontProperties(math_fontfamily="cm")
_EM = 1.15  # the size of the mathematics, relative to the text
_LONGEST = 1500  # characters of LaTeX; a longer equation reads better as text, which wraps
_MOST_TERMS = 60
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C", Path.CLOSEPOLY: "Z"}


def problem(model: Model) -> str:
    """An HTML table of the equations, conditions and definitions, as the text has them and in its order."""
    names, write = model.scope.names, AsWritten(model)
    lines = [row for statement in names.statements for row in _rows(statement)]
    formulas = [one for one in names.definitions.values() if not _is_plain(one.body)]
    lines += [(_left(one), one.body, "") for one in formulas]
    lines.sort(key=lambda line: (line[0].span.line, line[0].span.column))
    rows = [
        f'<tr><td>{_equation(write, left, right)}</td><td class="aside">{escape(aside)}</td></tr>'
        for left, right, aside in lines[:_MOST_TERMS]
    ]
    if len(lines) > _MOST_TERMS:
        rows.append(f'<tr><td class="aside">and {len(lines) - _MOST_TERMS} more</td></tr>')
    plain = [f"{_left(one).source} = {one.body.source}" for one in names.definitions.values() if one not in formulas]
    given = f'<p class="aside">with {escape("; ".join(plain))}</p>' if plain else ""
    return f"<table>{''.join(rows)}</table>{given}"


def _rows(statement: Node) -> list[tuple[Node, Node, str]]:
    """The two sides of each equation in a statement, and where it holds."""
    match statement:
        case tree.Equation(label=label, left=left, right=right, place=place):
            return [(left, right, ", ".join(filter(None, [label, place.source if place else ""])))]
        case tree.HistoryLine(left=left, right=right, start=start):
            return [(left, right, f"before {start.source}")]
        case tree.EventLine(test=test, resets=resets):
            return [(reset.left, reset.right, f"when {test.source}") for reset in resets]
    return []


def _left(one: Definition) -> Node:
    name = tree.Name(one.span, one.name)
    return (
        tree.Application(one.span, name, tuple(tree.Name(one.span, p) for p in one.parameters))
        if one.parameters
        else name
    )


def _is_plain(body: Node) -> bool:
    """Whether a definition reads better as text: a number, a table or a shape."""
    names = {part.name for part in tree.walk(body) if isinstance(part, tree.Name)}
    return not names or not names.isdisjoint({"table", *SHAPES})


def _equation(write: AsWritten, left: Node, right: Node) -> str:
    text, latex = f"{left.source} = {right.source}", f"{write(left)} = {write(right)}"
    if len(latex) > _LONGEST or not latex.isascii():  # Computer Modern lacks most other letters
        return f"<code>{escape(text)}</code>"
    try:
        vertices, codes = map(np.asarray, text_to_path.get_text_path(_FONT, f"${latex}$", ismath=True))
    except ValueError:  # brackets nested deeper than mathtext's parser goes
        return f"<code>{escape(text)}</code>"
    drawn = vertices[codes != Path.CLOSEPOLY]
    (left, bottom), (right, top) = drawn.min(axis=0) - 4, drawn.max(axis=0) + 4
    steps = "".join(
        _COMMANDS[code] + ("" if code == Path.CLOSEPOLY else " ".join(f"{number:.1f}" for number in numbers))
        for numbers, code in Path(vertices, codes).iter_segments(simplify=False)
    )
    return (
        f'<svg role="img" aria-label="{escape(text)}" viewBox="{left:.0f} {-top:.0f} {right - left:.0f} '
        f'{top - bottom:.0f}" style="width: {_EM * (right - left) / text_to_path.FONT_SCALE:.2f}em">'
        f'<path transform="scale(1 -1)" fill="currentColor" d="{steps}"/></svg>'
    )
