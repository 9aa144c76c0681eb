"""Incremental extraction: decide which segments a rerun reuses, and extract only the others.

The cache key covers the media, the interval and the settings, never the labels. A corrected label therefore links
the existing files under their new names and decodes nothing.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from mmid.errors import ItemError
from mmid.manifest.file_types import is_image
from mmid.manifest.hashing import compute_digest
from mmid.manifest.segment import Manifest, Segment
from mmid.manifest.shards import SHARD_FILE, Shard
from mmid.manifest.text import format_count
from mmid.storage.artifacts import INDEX_TABLE, PersonFiles, SharedFiles
from mmid.storage.extraction_tasks import (
    ExtractionResult,
    ExtractionTask,
    SegmentExtractor,
    TaskSplitter,
    run_extraction_tasks,
)
from mmid.storage.file_names import fold_case, make_safe_names
from mmid.storage.media_index import MediaIndex
from mmid.storage.output_directory import OutputDirectory, StagedFile
from mmid.storage.result import Result
from mmid.storage.state_database import Section

EXTRACTION_ARTIFACTS = (PersonFiles("{person}/**"), INDEX_TABLE, SharedFiles(SHARD_FILE))
SAVE_INTERVAL_SECONDS = 1.0
UNLABELLED_DIRECTORY = "(unlabelled)"


def format_file_tag(cache_key: str, file_index: int) -> str:
    return f"{cache_key}-{file_index}"


def parse_cache_key(file_tag: str) -> str:
    """Return the cache key of the work that produced the file with `file_tag`."""
    return file_tag.partition("-")[0]


@dataclass(slots=True)
class ExtractionJob:
    """One input segment and the state of its extraction."""

    segment: Segment  # with the `source` and `source_id` that its output rows get
    task: ExtractionTask
    fingerprint: str
    cache_key: str
    name_prefix: str = ""  # of its files, relative to the output directory
    result: ExtractionResult = field(default_factory=ExtractionResult)
    missing_names: set[str] = field(default_factory=set)  # deleted files whose recording is deleted too

    def to_source_time(self, seconds: float) -> float:
        """Convert seconds in the segment's file to seconds in its source recording."""
        return seconds + (self.segment.source_start or 0.0)


class IncrementalExtraction:
    """One run of `split`, `extract-faces` or `vad`.

    Args:
        settings: JSON-serializable values that determine the extractor's output. They are part of each cache key.
        prune: Remove the files and stored results that no input segment needs.
        retry: Extract segments with stored failures again.
        has_numbered_files: Whether a segment gives several files. Otherwise its one file is named after the speech.
    """

    def __init__(
        self,
        output: OutputDirectory,
        settings: object,
        *,
        prune: bool,
        retry: bool,
        shard: str | None,
        has_numbered_files: bool = True,
    ) -> None:
        self.jobs: list[ExtractionJob] = []
        self._output = output
        self._settings_digest = compute_digest(settings)
        self._prune = prune
        self._retry = retry
        self._shard = Shard.parse(shard) if shard else None
        self._has_numbered_files = has_numbered_files
        self._stored_results = output.state.read_section(Section.WORK)
        self._reused_count = 0

    def run(
        self,
        segments: list[Segment],
        create_extractor: Callable[[], SegmentExtractor],
        label: str,
        worker_count: int | None,
        split_task: TaskSplitter | None = None,
    ) -> None:
        """Fill `self.jobs` and install their files. `create_extractor` is called only if there is new work."""
        failure_log = self._output.failure_log
        if self._retry:
            failure_log.clear_stored()
        if self._shard:
            segments = [segment for segment in segments if segment in self._shard]
            self._output.stage_text(SHARD_FILE, f"{self._shard}\n")
        planned_jobs = self._plan_jobs(segments)
        self.jobs = [job for job in planned_jobs if isinstance(job, ExtractionJob)]
        self._assign_name_prefixes()

        pending_jobs = self._reuse_stored_results()
        errors = {
            cache_key: ItemError(failure_log.stored_messages[cache_key], code="stored_failure")
            for cache_key in pending_jobs
            if cache_key in failure_log.stored_messages and cache_key not in self._stored_results
        }
        if job_groups := [group for cache_key, group in pending_jobs.items() if cache_key not in errors]:
            errors |= self._extract_pending_jobs(job_groups, create_extractor(), split_task, label, worker_count)

        for segment, job in zip(segments, planned_jobs, strict=True):
            if isinstance(job, ItemError):
                failure_log.add(segment, job)
            elif job.cache_key in errors:
                failure_log.add(segment, errors[job.cache_key], job.cache_key)
            elif job.result.read_error:
                failure_log.add(segment, ItemError(job.result.read_error, code="incomplete_media"), job.cache_key)

    def build_manifest(self, input_manifest: Manifest, modality: str = "", **extra_cells: str) -> Manifest:
        """Return a segment per extracted file, with its input's labels and these `modality` and `extra_cells`."""
        root = str(self._output.root)
        segments = []
        for job in self.jobs:
            labels = job.segment.with_extra(**extra_cells).replace(
                start=None, end=None, sha256="", pair="", declared_modality=modality or job.segment.declared_modality
            )
            speech = job.segment.get_speech_id(job.fingerprint)
            for name, file in zip(self._get_file_names(job), job.result.files, strict=True):
                if name in job.missing_names:
                    continue
                path = os.path.join(root, name)
                if file.start is None or file.end is None:
                    segments.append(labels.replace(path=path))
                else:
                    start, end = round(job.to_source_time(file.start), 3), round(job.to_source_time(file.end), 3)
                    segments.append(labels.replace(path=path, speech=speech, source_start=start, source_end=end))
        constant_columns = ["modality", *extra_cells] if modality else list(extra_cells)
        added_columns = ["session", "speech", *constant_columns, "source", "source_id", "source_start", "source_end"]
        return input_manifest.with_segments(segments, added_columns, drop=["start", "end", "sha256", "pair"])

    def aggregate_counts(self) -> defaultdict[str, float]:
        """Sum `ExtractionResult.counts` over all jobs."""
        totals: defaultdict[str, float] = defaultdict(float)
        for job in self.jobs:
            for name, count in job.result.counts.items():
                totals[name] += count
        return totals

    def finish(self, manifest: Manifest, file_count_text: str) -> Result:
        """Publish `manifest`, and prune if that was requested. `file_count_text`, like "3 faces", opens the summary."""
        output = self._output
        summary = f"{file_count_text} from {format_count(len(self.jobs), 'row')} ({self._reused_count:,} reused)"
        if missing_count := sum(len(job.missing_names) for job in self.jobs):
            output.notes.append(f"files omitted because they and their recordings were deleted: {missing_count:,}")
        # A row with a transient error may need files that could not be extracted again.
        prune = self._prune and all(failure.lasting for failure in output.failures)
        if self._prune and not prune:
            output.notes.append("nothing is pruned while any row has a transient error")
        result = output.finish(manifest, summary, prune=prune)
        if not self._shard and SHARD_FILE in output.files:
            output.remove_files({SHARD_FILE})
        if prune:
            unused_keys = self._stored_results.keys() - {job.cache_key for job in self.jobs}
            output.state.update(Section.WORK, {}, remove=unused_keys)
        return result

    def _plan_jobs(self, segments: list[Segment]) -> list[ExtractionJob | ItemError]:
        media_index = MediaIndex(self._output.root, self._output.state)
        planned_jobs: list[ExtractionJob | ItemError] = []
        for segment in segments:
            try:
                task = ExtractionTask(segment.path, segment.interval)
                fingerprint = media_index.get_fingerprint(segment)
                cache_key = compute_digest(
                    fingerprint, segment.sha256, is_image(segment.path), *task.interval, self._settings_digest
                )
                planned_jobs.append(ExtractionJob(_resolve_source(segment, fingerprint), task, fingerprint, cache_key))
            except ItemError as error:
                planned_jobs.append(error)
        media_index.save()
        return planned_jobs

    def _assign_name_prefixes(self) -> None:
        """Give each job `<person>/<session>/<speech>`, followed by its cache key unless the speech is unique."""
        person_names = make_safe_names(job.segment.person for job in self.jobs)
        session_names = make_safe_names(job.segment.session for job in self.jobs)
        speeches = [job.segment.speech or Path(job.task.path).stem for job in self.jobs]
        speech_names = make_safe_names(speeches)
        for job, speech in zip(self.jobs, speeches, strict=True):
            person_name = person_names[job.segment.person] or UNLABELLED_DIRECTORY
            components = person_name, session_names[job.segment.session], speech_names[speech]
            job.name_prefix = "/".join(filter(None, components))
        distinct_work = {(fold_case(job.name_prefix), job.cache_key) for job in self.jobs}
        prefix_counts = Counter(prefix for prefix, _ in distinct_work)
        for job in self.jobs:
            if self._has_numbered_files or prefix_counts[fold_case(job.name_prefix)] > 1:
                job.name_prefix += f"~{job.cache_key[:10]}"

    def _get_file_names(self, job: ExtractionJob) -> list[str]:
        if not self._has_numbered_files:
            return [job.name_prefix + file.suffix for file in job.result.files]
        return [f"{job.name_prefix}-{index:04}{file.suffix}" for index, file in enumerate(job.result.files)]

    def _get_tagged_names(self, job: ExtractionJob) -> list[tuple[str, str]]:
        return [(name, format_file_tag(job.cache_key, index)) for index, name in enumerate(self._get_file_names(job))]

    def _reuse_stored_results(self) -> dict[str, list[ExtractionJob]]:
        """Complete the jobs whose result and files are stored, and return the others grouped by cache key."""
        output = self._output
        names_by_tag = defaultdict(list)
        for name, record in output.files.items():
            if record:
                names_by_tag[record.tag].append(name)
        pending_jobs = defaultdict(list)
        relinked_files: dict[str, StagedFile] = {}
        for job in self.jobs:
            if self._try_reuse(job, names_by_tag, relinked_files):
                self._reused_count += 1
            else:
                job.result = ExtractionResult()
                pending_jobs[job.cache_key].append(job)
        output.install_files(relinked_files)  # only now, since two speeches may have swapped names
        return pending_jobs

    def _try_reuse(
        self, job: ExtractionJob, names_by_tag: defaultdict[str, list[str]], relinked_files: dict[str, StagedFile]
    ) -> bool:
        """Reuse the stored result if all its files exist under any name, or if the recording was deleted."""
        if job.cache_key not in self._stored_results:
            return False
        output = self._output
        job.result = msgspec.convert(self._stored_results[job.cache_key], ExtractionResult)
        can_extract = os.path.exists(job.task.path)
        if can_extract and self._retry and job.result.read_error:
            return False
        existing_names = {
            (name, tag): next((stored for stored in (name, *names_by_tag[tag]) if output.has_file(stored, tag)), None)
            for name, tag in self._get_tagged_names(job)
        }
        if can_extract and not all(existing_names.values()):
            return False
        for (name, tag), existing_name in existing_names.items():
            if existing_name == name:
                output.keep_file(name)
            elif existing_name:
                relinked_files[name] = StagedFile(output.link_to_scratch(output.root / existing_name), tag)
            else:
                job.missing_names.add(name)
        return True

    def _extract_pending_jobs(
        self,
        job_groups: list[list[ExtractionJob]],
        extractor: SegmentExtractor,
        split_task: TaskSplitter | None,
        label: str,
        worker_count: int | None,
    ) -> dict[str, ItemError]:
        """Extract once per group of jobs with one cache key. Returns the errors by cache key."""
        output = self._output
        errors: dict[str, ItemError] = {}
        unsaved_files: dict[str, StagedFile] = {}
        unsaved_results: dict[str, Any] = {}

        def save_progress() -> None:
            output.install_files(unsaved_files)
            output.state.update(Section.WORK, unsaved_results)
            unsaved_files.clear()
            unsaved_results.clear()

        last_save_time = time.monotonic()
        tasks = [group[0].task for group in job_groups]
        extract = partial(extractor, scratch_directory=output.scratch_directory)
        for group_index, task_output in run_extraction_tasks(tasks, extract, split_task, label, worker_count):
            group = job_groups[group_index]
            if isinstance(task_output, ItemError):
                errors[group[0].cache_key] = task_output
                continue
            result, scratch_paths = task_output
            for job in group:
                job.result = result
                for (name, tag), path in zip(self._get_tagged_names(job), scratch_paths, strict=True):
                    if name not in unsaved_files:
                        unsaved_files[name] = StagedFile(path if job is group[0] else output.link_to_scratch(path), tag)
            # numpy's scalars reach here from the extractors.
            unsaved_results[group[0].cache_key] = msgspec.to_builtins(result, enc_hook=float)
            if time.monotonic() - last_save_time > SAVE_INTERVAL_SECONDS:
                save_progress()
                last_save_time = time.monotonic()
        save_progress()
        return errors


def _resolve_source(segment: Segment, fingerprint: str) -> Segment:
    """Set the `source` that the segment's extracted files refer to: its own source if times map to it, else itself."""
    is_traceable = bool(segment.source_id) or segment.source_start is not None
    if segment.source and is_traceable and segment.declared_modality != "voice":  # vad removes pauses from clips
        return segment.replace(source_id=segment.get_source_id())
    # Files extracted from segments with one source must still share a session.
    session = segment.session or os.path.basename(segment.source)
    return segment.replace(
        session=session, source=segment.path, source_id=fingerprint, source_start=None, source_end=None
    )
