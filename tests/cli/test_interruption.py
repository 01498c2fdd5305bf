import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import symbolic_pinn as spn

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")

# No solver meets the tolerance of ENDLESS, so that run is still going when the signal comes.
PROBLEM = "x in [0, 1]\ny in [0, 1]\nlaplace(u) = -1\nu = 0 on boundary\n"
CENTRE = 0.0736713533
COMMAND = [sys.executable, "-m", "symbolic_pinn", "solve", "p.pde", "--no-plots", "--quiet"]
ENDLESS = [*COMMAND, "--tol", "1e-15", "--max-time", "60"]
REWRITE = """
import symbolic_pinn as spn
path = "p-results/checkpoint.safetensors"
found = spn.load(path)
print(flush=True)
while True:
    found.save(path)
"""


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.pde").write_text(PROBLEM)
    return tmp_path / "p-results"


def stopped(results, how, delay=0.0):
    with subprocess.Popen(ENDLESS, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while not (results / "checkpoint.safetensors").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        time.sleep(delay)
        process.send_signal(how)
        return (*process.communicate(), process.returncode)


def centre(path):
    return spn.load(path).evaluate("u", x=0.5, y=0.5)


def test_ctrl_c_saves_the_best_so_far(results):
    out, err, status = stopped(results, signal.SIGINT, 0.1)
    assert status == 130 and "Interrupted" in out and "--resume" in err and "Traceback" not in err
    assert centre(results / "solution.safetensors") == pytest.approx(CENTRE, rel=0.05)


def test_an_interrupted_run_leaves_a_converged_solution_in_place(results):
    subprocess.run(COMMAND, check=True, capture_output=True)
    earlier = (results / "solution.safetensors").read_bytes()
    assert stopped(results, signal.SIGTERM)[2] == 130
    assert (results / "solution.safetensors").read_bytes() == earlier
    assert not spn.load(results / "checkpoint.safetensors").converged


def test_a_kill_at_any_moment_leaves_a_checkpoint_that_resumes(results):
    moments = random.Random(0)
    stopped(results, signal.SIGKILL, moments.uniform(0, 0.5))
    for _ in range(3):  # a process that does nothing but write is killed in a write
        with subprocess.Popen([sys.executable, "-c", REWRITE], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(moments.uniform(0, 0.1))
            process.kill()
        assert np.isfinite(centre(results / "checkpoint.safetensors"))
    subprocess.run([*COMMAND, "--resume"], check=True, capture_output=True)
    assert centre(results / "solution.safetensors") == pytest.approx(CENTRE, rel=3e-4)
    assert sorted(path.name for path in results.iterdir()) == ["solution.safetensors", "summary.json"]
