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
options = {"deep": {"network": [8, 8]}, "cells": {}}[KIND]
text = "t in [0, 2]\\ny' = -k*y" + {"deep": "", "cells": " + 0.1*sin(40*t)"}[KIND] + "\\ny(0) = 1"
data = {"t": t, "y": np.exp(-0.7*t) + 0.02*np.random.default_rng(1).normal(size=len(t))}
problem = spn.compile(text, data=data)


def answer(solution):
    k = solution.unknowns["k"]
    return [solution.converged, k.value, k.stderr, *solution.evaluate("y", t=t)]


def die(record):
    if os.environ["RANK"] == "1" and (record.error < 1 if KIND == "deep" else record.stage == "fitting"):
        os._exit(1)


if __name__ == "__main__":
    print(json.dumps(answer(problem.solve(**options))), flush=True)
    try:
        problem.solve(**options, checkpoint=sys.argv[1], progress=die)
    except spn.Error as error:
        print(error.cause, flush=True)
"""


@pytest.fixture(scope="module", params=["cells", "deep"])
def script(request):
    return f"KIND = {request.param!r}\n{SCRIPT}"


@pytest.fixture(scope="module")
def job(script, tmp_path_factory):
    """What two processes on loopback print. They solve twice, and the second time one of them dies."""
    checkpoint = tmp_path_factory.mktemp("job") / "checkpoint.safetensors"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    shared |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [sys.executable, "-c", script, checkpoint]
    processes = [
        subprocess.Popen(command, env=shared | {"RANK": rank}, stdout=subprocess.PIPE, text=True) for rank in "01"
    ]
    try:
        return [process.communicate(timeout=120)[0].splitlines() for process in processes], checkpoint
    finally:
        for process in processes:
            process.kill()


@pytest.fixture(scope="module")
def alone(script):
    names = {"__name__": "alone"}
    exec(script, names)
    return names


def test_two_processes_give_the_answer_of_one(job, alone):
    first, second = (json.loads(lines[0]) for lines in job[0])
    assert first == second and first[0] is True
    np.testing.assert_allclose(first, alone["answer"](alone["problem"].solve(**alone["options"])), atol=3e-5)


def test_a_process_that_dies_leaves_a_clear_error_and_a_checkpoint(job, alone):
    (first, _), checkpoint = job
    assert "process 0 of 2 lost contact" in first[1]
    assert not spn.load(checkpoint).converged
    assert alone["problem"].solve(checkpoint=checkpoint, resume=True).converged
