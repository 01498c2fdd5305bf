"""The manual runs: each page's python, pde and sh blocks, in order, in a copy of examples/. So does each example."""

import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import symbolic_pinn as spn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.pde"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOOSE = 1e-2
SLOW = {"cylinder_flow", "vortex_decay"}

pytestmark = pytest.mark.filterwarnings("error::symbolic_pinn.ConvergenceWarning")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(path):
    return path.read_text(encoding="utf-8")


def run_problem(text):
    """A block that starts with `# name.pde` is one that the reader is told to save."""
    if saved := re.match(r"# (\w+\.pde)\n", text):
        Path(saved[1]).write_text(text, encoding="utf-8")
    assert spn.compile(text).solve(tol=LOOSE).converged


def run_command(line):
    program, *words = shlex.split(line.removeprefix("scripts/run "), comments=True)
    if program == "pytest":  # running it here would never end, so CI must
        assert line in read(ROOT / ".ci" / "run").splitlines()
        return ""
    start = {"symbolic-pinn": [sys.executable, "-m", "symbolic_pinn"], "python": [sys.executable]}[program]
    done = subprocess.run([*start, *words], capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, f"{line}\n{done.stderr}"
    return done.stdout


@pytest.fixture
def among_examples(tmp_path, monkeypatch):
    """Pages name an example either way: rod.pde, or examples/rod.pde."""
    for folder in (tmp_path, tmp_path / "examples"):
        shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*-results"))
    monkeypatch.chdir(tmp_path)


@each_page
def test_a_pages_blocks_run(page, among_examples):
    names = {}
    for language, text in FENCE.findall(read(page)):
        if language == "python":
            exec(compile(text, f"a block of {page.name}", "exec"), names)
        elif language == "pde":
            run_problem(text)
        elif language == "sh":
            for line in text.splitlines():
                run_command(line)
        else:
            assert language in ("text", ""), f"nothing runs a {language} block"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", read(page)))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_shows_the_real_rod_and_its_real_output(among_examples):
    (_, problem), _, (_, commands), (_, output), *_ = FENCE.findall(read(ROOT / "README.md"))
    assert problem == read(ROOT / "examples" / "rod.pde")
    assert output in run_command(commands.splitlines()[0])


def test_the_readme_lists_every_page_and_the_gallery_every_example():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read(PAGES[0])] == []
    assert [path.name for path in EXAMPLES if f"(images/{path.stem}.png)" not in read(ROOT / "docs/gallery.md")] == []


@cache
def solved(name):
    return spn.compile_file(ROOT / "examples" / f"{name}.pde").solve(tol=LOOSE if name in SLOW else 1e-4)


@pytest.mark.parametrize("name", [path.stem for path in EXAMPLES])
def test_an_example_meets_its_tolerance(name):
    solution = solved(name)
    assert solution.converged
    assert max(solution.errors.values(), default=0) <= solution.outcome.tol


@pytest.mark.parametrize(
    ("name", "expr", "place", "known", "rel"),
    [
        ("cylinder_flow", "drag", {}, 5.5795, 1e-2),
        ("cylinder_flow", "pressure_drop", {}, 0.11752, 1e-2),
        ("twisted_bar", "torque", {}, 9 * 3**0.5 / 5, 1e-4),
        ("plate_with_hole", "concentration", {"x": 0, "y": 0.01}, 3, 5e-2),
        ("boundary_layer", "stress", {}, 0.332057, 1e-4),
        ("quantum_well", "E", {"mode": 4}, -6.25, 1e-4),
        ("rod", "kappa", {}, 0.1, 1e-2),
        ("heated_bar", "D", {}, 1.1e-4, 2e-2),
    ],
)
def test_an_example_gives_the_figure_that_it_states(name, expr, place, known, rel):
    assert solved(name).evaluate(expr, **place) == pytest.approx(known, rel=rel)
