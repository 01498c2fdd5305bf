"""Members in other processes, and on two ranks over the loopback interface."""

import json
import os
import socket
import subprocess
import sys

import numpy as np

# It has no `__main__` guard, and counts the members that it solves itself.
SCRIPT = """
import json, sys
from symbolic_pinn import compiler, solution
from symbolic_pinn.solver.family import members, workers

workers._WORTH, workers.cores, own, solve = 0.0, lambda: 2, [], members.MemberSolver.solve
members.MemberSolver.solve = lambda self, *arguments: own.append(1) or solve(self, *arguments)
model = compiler.compile_model("x in [0, 1]; parameter k in {1, 2, 3, 4, 5, 6}; -k*u'' = 8; u = 0 on boundary")
result = solution.solve(model, distributed=len(sys.argv) > 1, max_time=600)
print(json.dumps([result.converged, len(own), result.evaluate("u", x=0.5, k=[1, 2, 3, 4, 5, 6]).tolist()]))
"""


def assert_shared(printed):
    converged, own, values = json.loads(printed)
    assert converged and own in (3, 4) and np.allclose(values, 1 / np.arange(1, 7))


def test_an_unguarded_script_runs_once_and_shares_its_members(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=180)
    assert not done.stderr
    assert_shared(done.stdout)


def test_two_ranks_share_the_members_and_both_get_all():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [sys.executable, "-c", SCRIPT, "distributed"]
    ranks = [subprocess.Popen(command, env=os.environ | shared | {"RANK": r}, stdout=subprocess.PIPE) for r in "01"]
    try:
        for rank in ranks:
            assert_shared(rank.communicate(timeout=180)[0])
    finally:
        for rank in ranks:
            rank.kill()
