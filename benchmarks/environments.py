"""The peers' virtual environments, one each, built on first use in a cache folder."""

import os
import subprocess
import sys
from pathlib import Path

# Each inner list is one `pip install`. torch goes first, or scimba would choose a build of its own.
REQUIREMENTS = {
    "scimba": [["torch==2.13.0"], ["scimba==1.4.1", "jax"]],
    "jinns": [["jinns==1.10.2"]],
    "deepxde": [["torch==2.13.0"], ["deepxde==1.15.0"]],
    "general": [["ngsolve==6.2.2608", "py-pde==0.59.0", "casadi", "lmfit", "scipy"]],
}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "symbolic-pinn" / "peers"


def interpreter(peer: str, cache: Path = CACHE) -> Path:
    """The Python of this peer's environment. An interrupted build is finished by the next call."""
    folder = cache / peer
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    wanted = repr(REQUIREMENTS[peer])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in REQUIREMENTS[peer]:
            subprocess.run([python, "-m", "pip", "install", "-q", "--disable-pip-version-check", *packages], check=True)
        stamp.write_text(wanted)
    return python
