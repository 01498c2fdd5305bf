"""An editable install hides a package that is missing from pyproject.toml, and a wheel would then be broken."""

import re
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import symbolic_pinn as spn

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def test_every_folder_of_source_ships():
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "symbolic_pinn").rglob("*.py")}
    assert set(SETTINGS["tool"]["setuptools"]["packages"]) == folders | {"symbolic_pinn.grammar"}


def test_the_version_is_the_same_everywhere():
    assert SETTINGS["project"]["version"] == spn.__version__
    assert f"## {spn.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def test_no_modules_import_each_other():
    """Imports inside functions and those for type checking count too."""
    graph = grimp.build_graph("symbolic_pinn", cache_dir=None)
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()
    assert len(graph.modules) > 100


def test_no_two_classes_share_a_name():
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / "symbolic_pinn").rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^ *class (\w+)[(:]", text, re.MULTILINE))
    assert not [name for name, count in names.items() if count > 1]
