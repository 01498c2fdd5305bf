"""Two processes on the loopback interface."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import symbolic_pinn as spn

SCRIPT = """
import json, os, sys
import numpy as np
import symbolic_pinn as spn

t = np.linspace(0, 2, 41)
text = "t in [0, 2]\\ny' = -k*y\\ny(0) = 1"
data = {"t": t, "y": np.exp(-0.7*t) + 0.02*np.random.default_rng(1).normal(size=len(t))}
problem = spn.compile(text, data=data)


def answers(**settings):
    found = [problem.solve(method="network", **choice, **settings) for choice in ({}, {"network": [8, 8]})]
    return [[s.converged, s.unknowns["k"].value, s.unknowns["k"].stderr, *s.evaluate("y", t=t)] for s in found]


def die(record):
    if rank == 1 and record.error < 1:
        os._exit(1)


def say(compute):
    try:
        print(json.dumps(compute()), flush=True)
    except spn.Error as error:
        print(json.dumps(error.cause), flush=True)


if __name__ == "__main__":
    rank = int(os.environ["RANK"])
    own = spn.compile(text, constants={"k": 1 + rank})
    say(lambda: answers(distributed=True))
    say(lambda: float(own.solve(method="network").evaluate("y", t=1)))
    say(lambda: rank or problem.solve(method="network").converged)
    say(lambda: own.solve(method="network", distributed=True).converged)
    say(lambda: problem.solve(network=[8, 8], tol=1e-9, distributed=True, checkpoint=sys.argv[1], progress=die))
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """What each process prints, a line for each solve, and the checkpoint of the last, in which one of them dies."""
    checkpoint = tmp_path_factory.mktemp("job") / "checkpoint.safetensors"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [sys.executable, "-c", SCRIPT, checkpoint]
    processes = [
        subprocess.Popen(command, env=os.environ | shared | {"RANK": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        printed = [process.communicate(timeout=180)[0].splitlines() for process in processes]
        return [list(map(json.loads, lines)) for lines in printed], checkpoint
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def alone():
    names = {"__name__": "alone"}
    exec(SCRIPT, names)
    return names


def test_two_processes_give_the_answer_of_one(job, alone):
    first, second = (lines[0] for lines in job[0])
    assert first == second and all(answer[0] is True for answer in first)
    np.testing.assert_allclose(first, alone["answers"](), atol=1e-4)


def test_without_the_setting_each_process_solves_its_own_problem_or_none(job):
    assert [lines[1] for lines in job[0]] == pytest.approx(np.exp([-1, -2]), abs=1e-4)
    assert job[0][0][2] is True


def test_processes_with_different_problems_are_refused(job):
    assert all("differ in the constants" in lines[3] for lines in job[0])


def test_a_process_that_dies_leaves_a_clear_error_and_a_checkpoint(job, alone):
    (first, _), checkpoint = job
    assert "process 0 of 2 lost contact" in first[4]
    assert not spn.load(checkpoint).converged
    assert alone["problem"].solve(checkpoint=checkpoint, resume=True).converged
