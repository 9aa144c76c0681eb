"""The interface of a segment extractor, and parallel execution of its tasks with long ones split into chunks."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from mmid.errors import ItemError
from mmid.manifest.file_types import is_image
from mmid.manifest.interval import Interval
from mmid.runtime.parallel import catch_item_error, run_parallel

# Long enough that the seek to a chunk is negligible, and short enough to keep all workers busy until the end.
EXTRACTION_CHUNK_SECONDS = 150


@dataclass(frozen=True)
class ExtractionTask:
    path: str
    interval: Interval[float]
    is_continuation: bool = False  # true for every chunk of a long segment but the first


class ExtractedFile(msgspec.Struct, frozen=True):
    """One output file, as stored in the state database. Times are seconds in the input; a photo has none."""

    suffix: str = msgspec.field(name="suffix")
    start: float | None = msgspec.field(name="start", default=None)
    end: float | None = msgspec.field(name="end", default=None)


class ExtractionResult(msgspec.Struct):
    """Everything extracted from one segment, as stored in the state database.

    Attributes:
        counts: Statistics that the command sums over all segments for its notes.
        speech_intervals: Seconds in the input.
        read_error: Why part of the segment could not be read, or empty.
    """

    files: list[ExtractedFile] = msgspec.field(name="pieces", default_factory=list)
    counts: dict[str, float] = msgspec.field(name="counts", default_factory=dict)
    speech_intervals: list[Interval[float]] = msgspec.field(name="turns", default_factory=list)
    read_error: str = msgspec.field(name="problem", default="")


# A result, and the scratch path of each of its `files`.
ExtractorOutput = tuple[ExtractionResult, list[Path]]

# Splits a long task into consecutive chunks. They must not depend on the worker count, or the output would.
TaskSplitter = Callable[[ExtractionTask], list[ExtractionTask]]


class SegmentExtractor(Protocol):
    def __call__(self, task: ExtractionTask, scratch_directory: Path) -> ExtractorOutput:
        """Write the files of `task` into `scratch_directory`. Must be picklable; may raise `ItemError`."""


def run_extraction_tasks(
    tasks: list[ExtractionTask],
    extract: Callable[[ExtractionTask], ExtractorOutput],
    split_task: TaskSplitter | None,
    label: str,
    worker_count: int | None,
) -> Iterator[tuple[int, ExtractorOutput | ItemError]]:
    """Yield each task's index with its output, as soon as all of its chunks are finished."""
    chunks_by_task = [[task] for task in tasks]
    if split_task:
        long_indices = [index for index, task in enumerate(tasks) if _is_long(task)]
        for index, chunks in run_parallel(
            lambda index: catch_item_error(split_task, tasks[index]), long_indices, "planning", worker_count
        ):
            if not isinstance(chunks, ItemError):  # otherwise the extractor reports the same error
                chunks_by_task[index] = chunks
    indexed_chunks = [
        (task_index, chunk_index, chunk)
        for task_index, chunks in enumerate(chunks_by_task)
        for chunk_index, chunk in enumerate(chunks)
    ]
    indexed_chunks.sort(key=lambda indexed_chunk: _get_schedule_key(indexed_chunk[2]))

    outputs_by_task: dict[int, dict[int, ExtractorOutput | ItemError]] = {}
    results = run_parallel(partial(_extract_chunk, extract), indexed_chunks, label, worker_count, is_picklable=True)
    for (task_index, chunk_index, _), chunk_output in results:
        outputs = outputs_by_task.setdefault(task_index, {})
        outputs[chunk_index] = chunk_output
        if len(outputs) == len(chunks_by_task[task_index]):
            del outputs_by_task[task_index]
            yield task_index, _merge_outputs([outputs[index] for index in range(len(outputs))])


def _extract_chunk(
    extract: Callable[[ExtractionTask], ExtractorOutput], indexed_chunk: tuple[int, int, ExtractionTask]
) -> ExtractorOutput | ItemError:
    return catch_item_error(extract, indexed_chunk[2])


def _is_long(task: ExtractionTask) -> bool:
    return task.interval.duration >= 1.5 * EXTRACTION_CHUNK_SECONDS and not is_image(task.path)


def _get_schedule_key(task: ExtractionTask) -> tuple[float, str, float]:
    """Long tasks first, so that none runs alone at the end. The others go file by file, to reuse open containers."""
    duration = task.interval.duration
    return -duration if _is_long(task) else 0, task.path, -duration


def _merge_outputs(chunk_outputs: list[ExtractorOutput | ItemError]) -> ExtractorOutput | ItemError:
    merged = ExtractionResult()
    merged_paths = []
    counts = Counter[str]()
    for chunk_output in chunk_outputs:
        if isinstance(chunk_output, ItemError):
            return chunk_output
        result, paths = chunk_output
        merged_paths += paths
        merged.files += result.files
        merged.speech_intervals += result.speech_intervals
        merged.read_error = merged.read_error or result.read_error
        counts.update(result.counts)
    merged.counts = dict(counts)
    return merged, merged_paths
