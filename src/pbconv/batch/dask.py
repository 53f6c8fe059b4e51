"""Doing a job's parts on a Dask cluster."""

from __future__ import annotations

import logging
import os
import signal
import tempfile
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any

from pbconv.base import blas, extras
from pbconv.base.errors import PbconvError, printable
from pbconv.base.listening import note
from pbconv.base.version import __version__
from pbconv.batch.chunks import Part, ScoredChunk
from pbconv.batch.jobs import Job

_MOST_PARTS_IN_A_TASK = 8
_ROWS_IN_A_TASK = 4096
_TASKS_FOR_A_THREAD = 3
_LOOPBACK = "127.0.0.1"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def _distributed() -> Any:
    return extras.require("distributed", package="dask[distributed]", extra="dask")


@contextmanager
def connected(workers: int | None, scheduler: str | None, threads: int) -> Iterator[Any]:
    """A client of the scheduler at that address, or of new processes on this machine."""
    distributed = _distributed()
    if scheduler:
        try:  # A client that starts with a malformed address hangs when it is dropped.
            distributed.comm.get_address_host_port(scheduler)
        except ValueError as error:
            message = f"{scheduler!r} is not an address like tcp://HOST:8786: {error}"
            raise PbconvError(printable(message)) from None
    with ExitStack() as held:
        cluster = scheduler or _local_cluster(workers or 1, threads, held)
        try:
            client = held.enter_context(distributed.Client(cluster, set_as_default=False))
        except OSError as error:
            message = f"cannot reach a Dask scheduler at {scheduler}: {error}"
            raise PbconvError(printable(message)) from None
        if not client.nthreads():
            note("Waiting for a worker to join the cluster")
            client.wait_for_workers(1)
        _check_versions(client)
        yield client


def _local_cluster(workers: int, threads: int, held: ExitStack) -> Any:
    """Only this process has its key, since a scheduler runs any code that it is sent."""
    extras.require("cryptography", package="cryptography", extra="dask")
    folder = tempfile.TemporaryDirectory(prefix="pbconv-workers-", ignore_cleanup_errors=True)
    settings = {
        "temporary-directory": held.enter_context(folder),
        "distributed.nanny.pre-spawn-environ": dict.fromkeys(_THREAD_VARIABLES, threads),
        # The status pages would be open to every user of the machine.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    held.enter_context(extras.require("dask", package="dask", extra="dask").config.set(settings))
    held.callback(_restore_environment, set(os.environ))
    with _terminal_signals_blocked():
        return held.enter_context(
            _distributed().LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host=_LOOPBACK,
                security=True,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )


@contextmanager
def _terminal_signals_blocked() -> Iterator[None]:
    """A terminal sends SIGINT and SIGHUP to the workers too. Those started meanwhile inherit that
    both are blocked, and this process stops them.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        resource_tracker.ensure_running()  # Starting it unblocks SIGINT.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _restore_environment(before: set[str]) -> None:
    """Dask passes variables to its workers by setting those that are unset in this process."""
    for name in os.environ.keys() - before:
        if name in (*_THREAD_VARIABLES, "PYTHONHASHSEED") or "DASK" in name:
            del os.environ[name]


def _check_versions(client: Any) -> None:
    """A pickled model is a message between processes of one version."""

    def version() -> str:  # It is sent as code, so it runs where pbconv is missing.
        try:
            import pbconv.base.version
        except ImportError:
            return "no pbconv"
        return f"pbconv {pbconv.base.version.__version__}"

    for worker, found in client.run(version, on_error="ignore").items():
        if found != f"pbconv {__version__}":
            message = f"the worker at {worker} has {found}, but this is pbconv {__version__}"
            raise PbconvError(printable(f"{message}; install the same version there"))


def threads_for(workers: int) -> int:
    return max(blas.usable_cores() // workers, 1)


def spread(client: Any, job: Job, parts: Iterable[Part]) -> Iterator[ScoredChunk]:
    """The results, in order. Only a few tasks are under way at once."""
    try:
        yield from _spread(client, job, parts)
    except _distributed().KilledWorker:
        hint = "they may have run out of memory; try a smaller --batch, or fewer workers"
        raise PbconvError(f"several workers died on the same rows: {hint}") from None
    except (CancelledError, OSError) as error:
        raise PbconvError(printable(f"the Dask cluster was lost: {error}")) from None


def _spread(client: Any, job: Job, parts: Iterable[Part]) -> Iterator[ScoredChunk]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Scattered data is gone with the worker that had it, but a task's result is made again.
        shared = client.submit(_same, job, pure=False)
    most = _TASKS_FOR_A_THREAD * max(sum(client.nthreads().values()), 1)
    pending: deque[Any] = deque()
    for task in _tasks(parts):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            pending.append(client.submit(_scored, shared, task, pure=False))
        if len(pending) >= most:
            yield from pending.popleft().result()
    while pending:
        yield from pending.popleft().result()


class _Task:
    """Dask would look for its own things in a list or a tuple."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts


def _tasks(parts: Iterable[Part]) -> Iterator[_Task]:
    task: list[Part] = []
    for part in parts:
        task.append(part)
        if len(task) == _MOST_PARTS_IN_A_TASK or sum(p.rows for p in task) >= _ROWS_IN_A_TASK:
            yield _Task(task)
            task = []
    if task:
        yield _Task(task)


def _same(job: Job) -> Job:
    return job


def _scored(job: Job, task: _Task) -> list[ScoredChunk]:
    return list(map(job.score, task.parts))
