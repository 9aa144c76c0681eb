"""Dask backend for workers that share the file system."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from mmid.errors import MmidError

CONNECT_TIMEOUT_SECONDS = 30
WORKER_TIMEOUT_SECONDS = 300

scheduler_address: ContextVar[str | None] = ContextVar("scheduler_address", default=None)


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Send picklable work to the scheduler at `address`. The connection is lazy, so an idle rerun needs none."""
    token = scheduler_address.set(address)
    try:
        yield
    finally:
        scheduler_address.reset(token)


@contextmanager
def connect_dask_backend(address: str) -> Iterator[None]:
    """Make joblib submit its tasks to the cluster. Dask reschedules the tasks of a lost worker."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm.addressing import resolve_address
    except ImportError:
        raise MmidError("--scheduler needs Dask; install mmid with its extra, as mmid[cluster]") from None
    from joblib import parallel_config

    with ExitStack() as stack:
        try:
            resolve_address(address)  # the client would hang on a malformed address
            client = stack.enter_context(Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False))
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise MmidError(f"--scheduler {address}: no scheduler with a worker responds ({error})") from None
        stack.enter_context(parallel_config("dask", client=client))
        try:
            yield
        except (KilledWorker, CancelledError) as error:
            raise MmidError(f"the cluster cancelled a task; run the command again to resume ({error})") from None
