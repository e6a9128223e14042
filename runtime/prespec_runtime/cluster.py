"""Workers on a Dask cluster. Nothing else in prespec imports Dask."""

import io
import logging
import os
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from typing import Any

import dask.config
from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.utils import silence_logging_cmgr

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime import errand
from prespec_runtime.tables.partitions import Partition
from prespec_runtime.workers import Item, Result, Shared, Workers

SECONDS_TO_CONNECT, SECONDS_FOR_WORKERS, SECONDS_TO_ANSWER = 5, 10, 30
_SECONDS_BETWEEN_CHECKS = 1.0
_TASKS_A_THREAD = 2
_SAME_VERSIONS = "Install prespec on every worker, with the versions that this machine has, and start them again."


class _Failure(Exception):
    """A fault of the cluster. It becomes a `PrespecError` only on the way out, so that nothing takes it for one in the data."""

    def __init__(self, place: str, message: str, remedy: str, reason: str = "") -> None:
        self.error = refusal(Code.WORKERS, message, remedy, place=place, reason=reason)


@contextmanager
def connected(scheduler: str | Client) -> Iterator[Workers]:
    """A client that was given stays open. Whatever was submitted and not collected is cancelled."""
    try:
        with nullcontext(scheduler) if isinstance(scheduler, Client) else _client(scheduler) as client:
            cluster = _Cluster(client)
            try:
                yield cluster
            finally:
                cluster.cancel()
    except _Failure as failure:
        raise failure.error from None


@contextmanager
def _client(address: str) -> Iterator[Client]:
    """Dask would log tracebacks about the faults that are reported here."""
    with silence_logging_cmgr(logging.CRITICAL + 1), _connect(address) as client:
        yield client


def _connect(address: str) -> Any:
    if not isinstance(address, str) or not address.strip():
        remedy = "Give an address such as `tcp://10.0.0.5:8786`, or a `distributed.Client`."
        raise _Failure("", f"`{address}` is not a scheduler's address", remedy)
    try:
        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # Dask has no one class for a wrong address, a closed port and a refused certificate.
        remedy = "Start `dask scheduler` and give the address that it prints, or run without a scheduler."
        reason = str(error.__cause__ or error).rpartition(">: ")[2][:200]
        raise _Failure(address, "cannot reach the Dask scheduler", remedy, reason) from None


class _Cluster:
    def __init__(self, client: Any) -> None:
        if client.asynchronous or client.status != "running":
            raise _Failure("", "the Dask client is closed, or is asynchronous", "Give an open, blocking client.")
        self._client, self._address = client, str(client.scheduler.address)
        self._futures: set[Any] = set()
        self._threads, self._checked = 0, 0.0
        self._check()

    def map(self, task: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]) -> Iterator[Result]:
        name, pending = f"prespec-{uuid.uuid4().hex}", deque[tuple[Item, Any]]()
        # The scheduler keeps a task's arguments, so it can make this value again if the workers that hold it die.
        parcel = self._submit(f"shared-{name}", io.BytesIO, pickle.dumps((task, shared), pickle.HIGHEST_PROTOCOL))
        visit = _visitor(errand.versions())
        try:
            for number, item in enumerate(items):
                pending.append((item, self._submit((name, number), visit, parcel, pickle.dumps(item))))
                while len(pending) > _TASKS_A_THREAD * self._threads:
                    yield self._collect(*pending.popleft())
            while pending:
                yield self._collect(*pending.popleft())
        finally:
            self._release(*(future for _, future in pending), parcel)

    def cancel(self) -> None:
        self._release(*self._futures)

    def _release(self, *futures: Any) -> None:
        """Dask cancels a task that no client wants, and frees its result."""
        for future in futures:
            self._futures.discard(future)
            future.release()

    def _submit(self, key: object, function: Callable[..., object], *arguments: object) -> Any:
        try:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
                future = self._client.submit(function, *arguments, key=key)
        except (CancelledError, ClosedClientError):
            raise self._lost() from None
        self._futures.add(future)
        return future

    def _collect(self, item: object, future: Any) -> Any:
        worker, complaint, pickled = self._awaited(item, future)
        self._release(future)
        if complaint:
            raise _Failure(worker, f"a Dask worker {complaint}", _SAME_VERSIONS)
        if not isinstance(result := pickle.loads(pickled), errand.Refused):
            return result
        for path in (path for path in result.unseen if os.access(path, os.R_OK)):
            remedy = "Give every worker the same files at the same paths, as a shared file system does."
            raise _Failure(path, f"the Dask worker {worker} cannot read a file that this machine can", remedy)
        raise result.error

    def _awaited(self, item: object, future: Any) -> Any:
        patience = _SECONDS_BETWEEN_CHECKS
        while True:
            if time.monotonic() - self._checked >= _SECONDS_BETWEEN_CHECKS:
                self._check()
            try:
                return future.result(timeout=patience)
            except KilledWorker as error:
                message = f"{error.allowed_failures + 1} Dask workers in turn died on one task"
                remedy = "Read their logs. If they ran out of memory, give each more of it, or fewer threads."
                last = error.last_worker.address
                raise _Failure(_file_of(item) or last, message, remedy, f"The last was {last}.") from None
            except (OSError, CancelledError, ClosedClientError) as error:
                if future.status == "error" and type(future.exception()) is type(error):
                    raise  # The task's own.
                if not isinstance(error, TimeoutError):
                    raise self._lost() from None
                # A large result may need longer to arrive.
                patience *= 2 if future.done() else 1

    def _check(self) -> None:
        """Count the workers' threads. A scheduler would keep tasks for ever, waiting for a worker."""
        deadline = time.monotonic() + SECONDS_FOR_WORKERS
        while not (threads := self._count_threads()):
            if time.monotonic() > deadline:
                message = f"the Dask scheduler has had no worker for {SECONDS_FOR_WORKERS} seconds"
                raise _Failure(self._address, message, f"Start one with `dask worker {self._address}`.")
            time.sleep(0.1)
        self._threads, self._checked = threads, time.monotonic()

    def _count_threads(self) -> int:
        if self._client.status != "running":
            raise self._lost()
        try:
            return sum(self._client.nthreads(callback_timeout=SECONDS_TO_ANSWER).values())
        except (OSError, CancelledError):
            raise self._lost() from None

    def _lost(self) -> _Failure:
        message = "the Dask scheduler stopped answering, or cancelled the work"
        return _Failure(self._address, message, "Read its log, start it again, and repeat the command.")


def _visitor(wanted: dict[str, str]) -> Callable[[io.BytesIO, bytes], tuple[str, str, bytes]]:
    """Gives the worker's address, what is wrong with it, and the result. Every task checks, since workers come and go.

    A local function is sent by value, so a worker without prespec can still say so.
    """

    def visit(parcel: io.BytesIO, item: bytes) -> tuple[str, str, bytes]:
        from distributed import get_worker

        address = get_worker().address
        try:
            from prespec_runtime.errand import run, versions
        except ImportError as error:
            return address, f"has no prespec that it can import ({error})", b""
        for name, version in wanted.items():
            if (own := versions().get(name)) != version:
                return address, f"has {name} {own}, and this machine has {version}", b""
        return address, "", run(parcel, item)

    return visit


def _file_of(item: object) -> str:
    """The partition that a task is about, if any."""
    if isinstance(item, Partition):
        return str(item.path)
    return next(filter(None, map(_file_of, item)), "") if isinstance(item, tuple) else ""
