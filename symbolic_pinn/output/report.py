"""A solution as HTML: one page that needs no network, or a fragment for a notebook. Users' text is escaped."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from symbolic_pinn.output import summary
from symbolic_pinn.output.files import MARK
from symbolic_pinn.output.result import Result
from symbolic_pinn.version import __version__

_CAPTIONS = {
    "solution": ("Solution", ""),
    "readings": (
        "Readings",
        "Where the model fits, the residuals scatter evenly about zero, and 19 in 20 lie in the grey band.",
    ),
    "correlations": ("Correlations", "Near 1 or −1, the readings fix only a combination of the two unknowns."),
    "profiles": (
        "Profiles",
        "Each unknown is moved, and the others are refitted. Where the two lines part, quote the profile.",
    ),
    "functions": ("Fitted functions", "The uncertainty grows where the readings say little."),
    "error": ("Error", "The solution minus the exact line."),
    "residuals": ("Residuals", "Each equation's left side minus its right side, in the problem's own units."),
    "history": ("History", "How the solver got here."),
}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2127; background: white; max-width: 52rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; margin-bottom: .6rem }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; border-bottom: 1px solid #dde1e6; break-after: avoid }
.verdict { padding: .6rem 1rem; border-left: 4px solid #c2410c; background: #fff4ec }
.verdict.converged { border-color: #15803d; background: #effaf2 }
.wide { overflow-x: auto }
table { border-collapse: collapse; margin: .6rem 0; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem 1.6rem .25rem 0 }
th { font-weight: 600; border-bottom: 1px solid #dde1e6 }
svg { display: block; max-width: 100%; margin: .2rem 0 }
img { display: block; max-width: 100%; margin: auto; zoom: .75 }
pre { background: #f5f6f8; padding: .8rem 1rem; overflow-x: auto; font-size: .875rem }
.aside, footer { color: #5b6470; font-size: .875rem }
footer { margin-top: 2rem }
"""


def page(result: Result, pictures: Mapping[str, bytes]) -> str:
    """`pictures` are PNG files by kind."""
    from symbolic_pinn.output import typeset  # a notebook's fragment needs no matplotlib

    source = result.model.source
    title = escape(Path(source.file).name if source.file != "<text>" else f"Solution for {', '.join(result.fields)}")
    parts = [
        f'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta name="generator" content="{MARK}">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>",
        fragment(result),
        "<h2>Problem</h2>",
        f'<div class="wide">{typeset.problem(result.model)}</div>',
        *(_figure(kind, png) for kind, png in pictures.items()),
        f"<h2>Source</h2>\n<pre>{escape(source.text)}</pre>",
        f"<footer>symbolic-pinn {__version__}. {escape(result.message) if result.converged else ''}</footer>",
        "</body>\n</html>\n",
    ]
    return "\n".join(part for part in parts if part)


def fragment(result: Result) -> str:
    """The verdict, the estimates and the remarks."""
    state, _, detail = summary.verdict(result).partition(" after ")
    remarks = "".join(f"<li>{escape(remark)}</li>" for remark in summary.remarks(result))
    parts = [
        # The other classes keep a notebook's MathJax away from dollar signs in users' text.
        '<div class="tex2jax_ignore mathjax_ignore">',
        f'<p class="verdict{" converged" * result.converged}"><b>{state.capitalize()}</b> after {escape(detail)}</p>',
        _table(summary.ESTIMATE_HEADINGS, summary.estimates(result)),
        _table(summary.READING_HEADINGS, summary.readings(result)),
        f"<ul>{remarks}</ul>" if remarks else "",
        "</div>",
    ]
    return "\n".join(part for part in parts if part)


def _figure(kind: str, png: bytes) -> str:
    heading, aside = _CAPTIONS[kind]
    image = f'<img alt="{heading}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
    return f"<h2>{heading}</h2>\n" + (f'<p class="aside">{aside}</p>\n' if aside else "") + image


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
