"""An editable install hides a package that is missing from pyproject.toml, and a wheel would then be broken."""

import tomllib
from pathlib import Path

import symbolic_pinn as spn

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def test_every_folder_of_source_ships():
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "symbolic_pinn").rglob("*.py")}
    assert set(SETTINGS["tool"]["setuptools"]["packages"]) == folders | {"symbolic_pinn.grammar"}


def test_the_version_is_the_same_everywhere():
    assert SETTINGS["project"]["version"] == spn.__version__
    assert f"## {spn.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
