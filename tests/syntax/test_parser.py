import dataclasses

import pytest
from lark import GrammarError, Lark
from lark.lexer import Lexer

from symbolic_pinn import limits
from symbolic_pinn.errors import LimitError, ParseError
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.parser import build_parser, parse, parse_expression


class Idle(Lexer):
    """Lark's own lexers need interegular in strict mode, whose mere presence doubles the time to build a parser."""

    def __init__(self, configuration):
        self.configuration = configuration

    def lex(self, text):
        return iter(())


def test_the_grammar_has_no_conflicts():
    with pytest.raises(GrammarError, match="conflict"):
        Lark('start: start "+" start | "a"', parser="lalr", strict=True, lexer=Idle)
    assert build_parser(strict=True, lexer=Idle).options.strict


def test_nodes_are_frozen_and_know_their_place():
    _, equation = parse("x in [0, 1]\n\n  u_xx = -q  # load", "beam.pde")
    span = equation.right.span
    assert (span.file, span.line, span.column, equation.right.source) == ("beam.pde", 3, 10, "-q")
    with pytest.raises(dataclasses.FrozenInstanceError):
        equation.left = equation.right


@pytest.mark.parametrize(
    "text",
    [
        "a = 1 +\n 2",
        "a = (1\n + 2)",
        "a = 1 *  # why\n\n 2",
        "field u\n\n",
        "a =\n 2",
        "a = 1 if x < 1 else\n 2",
        'data "a.csv": x = 1,\n u = "U" +-\n 2',
        "\ufeffa = 1\r\n",
    ],
)
def test_a_statement_continues_after_an_operator_or_inside_brackets(text):
    assert len(parse(text)) == 1


def test_a_line_that_starts_with_a_sign_is_not_joined_to_the_one_before():
    with pytest.raises(ParseError, match="no `=`"):
        parse("a = 1\n + 2")


@pytest.mark.parametrize(
    "name", ["inlet", "atom", "one", "iffy", "order", "notch", "data", "exact", "field", "time", "κ"]
)
def test_keywords_do_not_split_or_reserve_names(name):
    (equation,) = parse(f"{name} = 2*{name}")
    assert equation.left.name == equation.right.operands[1].name == name


def test_powers_group_to_the_right_and_bind_tighter_than_a_sign():
    node = parse_expression("-a^b**-c")
    assert isinstance(node, tree.Negative)
    assert node.operand.base.name == "a"
    assert node.operand.exponent.source == "b**-c"


def test_a_superscript_is_a_power_and_never_part_of_a_name():
    node = parse_expression("x²")
    assert (node.base.name, node.exponent.digits) == ("x", "2")


def test_a_long_sum_is_flat():
    assert len(parse_expression(" + ".join(["x"] * 5000)).operands) == 5000


def test_plus_minus_is_noise_only_in_a_data_line():
    equation, data = parse('a = 1 + -2\ndata "f" +-2')
    assert isinstance(equation.right.operands[1], tree.Negative)
    assert data.noise.digits == "2"


def test_restrictions_apply_to_the_names_before_them():
    a, b, c, d = parse("unknown a, b > 0, c ~ 2 in [1, 3], d")
    assert (a.low.source, b.low.source, c.guess.source, c.high.source, d.low) == ("0", "0", "2", "3", None)


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("y' = 2x", 7, "`2*x`"),
        ("u_t = u u_x", 9, "`u*u_x`"),
        ("a = (1 + 2", 5, "never closed"),
        ("a = sin(x\nb = 2", 8, "never closed"),
        ("a = 1 + 2)", 10, "closes nothing"),
        ("a = 1 +", 7, "stops short"),
        ("u_t - u_xx", 7, "no `=`"),
        ("u_t == u_xx", 8, "no `=`"),
        ("a = b = c", 7, "one equation a line"),
        ("k = 1 if x < 1", 14, "no `else`"),
        ("u = 0 where x = 1", 15, "at x = 0"),
        ("u = 0 at x = 0 and x = 1", 16, "each face"),
        ("unknown a = 1", 11, "~"),
        ("a = 0,5", 6, "decimals"),
        ("U = [1, 2]", 5, "round"),
        ("a = |x|", 5, "abs"),
        (r"a = \alpha", 5, "LaTeX"),
        ("data readings.csv", 6, "double quotes"),
        ("data 'pk.xlsx': t = 'Time'", 6, "double quotes"),
        ("data \"a\": t = 'Time'", 15, "double quotes"),
        ('data "a" +- 6%', 14, "0.06"),
        ("C = 2.2 nF", 9, "is a unit"),
        ("x in (0, 1)", 6, "square brackets"),
        ("x in [0, 1] cyclic", 13, "periodic"),
        ("a = ∂²u/∂x", 5, "orders"),
        ("a = ∇²u^2", 8, "bracket"),
        ("a = __import__('os')", 5, "unexpected"),
    ],
)
def test_mistakes_show_their_place_and_fix(text, column, words):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert caught.value.span.column == column
    assert words in str(caught.value)
    assert caught.value.fix


@pytest.mark.parametrize(
    "text",
    [
        "#" * (limits.CHARACTERS + 1),
        "a = 1\n" * limits.TOKENS,
        "a = " + "(" * 10_000,
        "a = " + "-" * 10_000 + "1",
        "a = " + "2^" * 5_000 + "1",
        "a = " + "9" * 100_000,
        "a = u" + "'" * 100,
        "a = ∂^999999999u/∂x^999999999",
    ],
    ids=lambda text: text[:12],
)
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(LimitError):
        parse(text)
