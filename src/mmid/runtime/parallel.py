"""Thread pool for per-item work, and thread limits for the numeric libraries."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

from mmid.errors import ItemError
from mmid.runtime.cluster import connect_dask_backend, scheduler_address
from mmid.runtime.progress import progress_callback

Task = TypeVar("Task")
TaskResult = TypeVar("TaskResult")


def catch_item_error(function: Callable[[Task], TaskResult], task: Task) -> TaskResult | ItemError:
    """Return an `ItemError` instead of raising it, so that it does not stop the other workers."""
    try:
        return function(task)
    except ItemError as error:
        return error.with_traceback(None)  # the traceback would keep the item's arrays alive


def get_worker_count(jobs: int | None) -> int:
    from joblib import cpu_count

    return jobs or cpu_count()


def run_parallel(
    function: Callable[[Task], TaskResult],
    tasks: Sequence[Task],
    label: str,
    jobs: int | None,
    get_size: Callable[[Task], int] = lambda _: 1,
    *,
    ordered: bool = False,
    is_picklable: bool = False,
) -> Iterator[tuple[Task, TaskResult]]:
    """Yield each task with its result. The numeric libraries use one thread per worker.

    Args:
        label: Names the progress bar.
        get_size: Gives a task's share of the progress total.
        ordered: Yield in the order of `tasks`, not of completion.
        is_picklable: Whether `function` and `tasks` may be sent to the command's Dask cluster.
    """
    if not tasks:
        return
    from joblib import Parallel, delayed

    report_progress = progress_callback.get()
    completed_size, total_size = 0, sum(map(get_size, tasks))
    report_progress(label, completed_size, total_size)
    address = scheduler_address.get() if is_picklable else None
    with connect_dask_backend(address) if address else _limit_libraries_to_one_thread():
        # Decoders and networks release the GIL, so threads run concurrently, start at once and share each model.
        options = (
            {"n_jobs": -1, "batch_size": 1} if address else {"n_jobs": get_worker_count(jobs), "prefer": "threads"}
        )
        pool = Parallel(**options, return_as="generator" if ordered else "generator_unordered")
        # The calls take no arguments, since joblib would scatter large ones to a worker that may be lost.
        calls = (delayed(partial(_run_indexed_task, function, index, task))() for index, task in enumerate(tasks))
        for index, result in pool(calls):
            completed_size += get_size(tasks[index])
            report_progress(label, completed_size, total_size)
            yield tasks[index], result


@contextmanager
def limit_threads(jobs: int | None) -> Iterator[None]:
    """Limit BLAS to `jobs` threads, or to the container's cores instead of the host's."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(get_worker_count(jobs)):
        yield


def _run_indexed_task(function: Callable[[Task], TaskResult], index: int, task: Task) -> tuple[int, TaskResult]:
    return index, function(task)


@contextmanager
def _limit_libraries_to_one_thread() -> Iterator[None]:
    with ExitStack() as stack:
        # torch and OpenCV have their own pools. Models are loaded by now, so the libraries in use are imported.
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        if cv2 := sys.modules.get("cv2"):
            stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        stack.enter_context(limit_threads(1))
        yield
