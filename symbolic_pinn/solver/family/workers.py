"""Independent jobs on all cores, and on all ranks of a distributed job."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
import time
import types
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from symbolic_pinn.errors import Error
from symbolic_pinn.solver import distributed

_WORTH = 3.0  # seconds of work that repay starting the processes, each of which imports SymPy and SciPy
_MOST = 32  # processes, each with its own copy of the problem

Job = tuple[int, tuple[Any, ...]]  # a number that stays with the job's subject, and the arguments

_state: Any = None  # in a worker, the object whose methods it runs


def cores() -> int:
    """Those that this process may use. OMP_NUM_THREADS lowers it, as it does for NumPy and torch."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(available, _MOST, int(asked) if asked.isdigit() else _MOST))


class Workers:
    """Runs methods of `state`, here or on copies of it in other processes.

    Jobs with the same number go to the same process, which may keep what it learned about their subject. Processes
    start only once the work is seen to repay them, and only if `state` is `portable`.
    """

    def __init__(self, state: Any, portable: bool) -> None:
        self.state, self._busy = state, 0.0
        alone = multiprocessing.current_process().daemon or getattr(sys, "frozen", False) or distributed.size() > 1
        self._cores = cores() if portable and not alone else 1
        self._pools: list[ProcessPoolExecutor] = []
        self._ready: list[Future[None]] = []
        self._lifeline: Any = None

    def map(self, method: str, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """The index and the result of each job, in no fixed order. All ranks must call this together."""
        if distributed.size() == 1:
            yield from self._shared(method, jobs)
            return
        own = [index for index, (number, _) in enumerate(jobs) if number % distributed.size() == distributed.rank()]
        try:
            results: Any = [(own[i], result) for i, result in self._shared(method, [jobs[index] for index in own])]
        except Error as error:  # the others would wait for this rank in vain
            results = error
        for part in distributed.gather(results):
            if isinstance(part, Error):
                raise part
            yield from part

    def _shared(self, method: str, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        own, sent, spent, done = list(reversed(range(len(jobs)))), list[tuple[list[int], Future[Any]]](), 0.0, 0
        while own:
            ahead = spent / max(done, 1) * len(own)
            if not self._pools and min(self._cores, len(own)) > 1 and self._busy + ahead > _WORTH:
                self._start(min(self._cores, len(jobs)) - 1)
            if self._pools and not sent and len(own) > 1 and (ahead > _WORTH or all(f.done() for f in self._ready)):
                own, sent = self._dealt(method, jobs, own)
                continue
            began, index = time.perf_counter(), own.pop()
            result = getattr(self.state, method)(*jobs[index][1])
            taken = time.perf_counter() - began
            spent, done, self._busy = spent + taken, done + 1, self._busy + taken
            yield index, result
        for share, future in sent:
            try:
                results = future.result()
            except BrokenExecutor:  # as when the system ends a process for want of memory
                self.close()
                results = [getattr(self.state, method)(*jobs[index][1]) for index in share]
            yield from zip(share, results, strict=True)

    def _dealt(
        self, method: str, jobs: Sequence[Job], indices: list[int]
    ) -> tuple[list[int], list[tuple[list[int], Future[Any]]]]:
        """The jobs that stay here, and those that were sent to each process."""
        count = len(self._pools) + 1
        own, *shares = ([i for i in indices if jobs[i][0] % count == owner] for owner in range(count))
        try:
            futures = [
                p.submit(_run, method, [jobs[i][1] for i in s]) for p, s in zip(self._pools, shares, strict=True)
            ]
        except BrokenExecutor:
            self.close()
            return indices, []
        return own, list(zip(shares, futures, strict=True))

    def _start(self, count: int) -> None:
        context = multiprocessing.get_context("spawn")  # forking is unsafe beside threads, and absent on Windows
        try:
            watched, self._lifeline = context.Pipe(duplex=False)
            with watched, _without_main():
                for _ in range(count):
                    self._pools.append(ProcessPoolExecutor(1, context, _attach, (watched,)))
                    self._ready.append(self._pools[-1].submit(_adopt, self.state.fresh()))
        except (OSError, NotImplementedError):  # a sandbox may allow no processes
            self.close()

    def close(self) -> None:
        """Ends the processes. Further jobs run here."""
        if self._lifeline:
            self._lifeline.close()
        for pool in self._pools:
            pool.shutdown()
        self._pools, self._lifeline, self._cores = [], None, 1


@contextmanager
def _without_main() -> Iterator[None]:
    """A spawned process would run the user's script again, which need not have a `__main__` guard."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _attach(lifeline: Any) -> None:
    """The worker ends as soon as its parent closes the pipe or dies, and leaves Ctrl-C to the parent."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _adopt(state: Any) -> None:
    global _state
    _state = state


def _run(method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
    return [getattr(_state, method)(*each) for each in arguments]
