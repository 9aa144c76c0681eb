"""`mmid identify`: open-set speaker identification over whole recordings."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from mmid.choices import UNKNOWN_PERSON
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import (
    DetectorOption,
    DeviceConfig,
    InputsArgument,
    Option,
    OutputOption,
    VadModelOption,
)
from mmid.errors import ItemError
from mmid.manifest.file_types import is_image
from mmid.manifest.hashing import compute_digest, compute_sha256
from mmid.manifest.inputs import StrPath, read_excluded_people, read_inputs
from mmid.manifest.interval import Interval
from mmid.manifest.rttm import format_rttm_line
from mmid.manifest.segment import Manifest, Segment
from mmid.manifest.text import format_count
from mmid.manifest.webvtt import format_webvtt
from mmid.models.registry import resolve_model
from mmid.storage.artifacts import INDEX_TABLE, RTTM_FILE, SPEAKER_TURNS, OutputSpec, RecordingFiles
from mmid.storage.file_names import RecordingKey, get_recording_names
from mmid.storage.files import create_scratch_path
from mmid.storage.media_index import MediaIndex
from mmid.storage.model_directory import DESCRIPTION_FILE
from mmid.storage.output_directory import OutputDirectory, StagedFile, open_output_directory
from mmid.storage.result import Result
from mmid.storage.state_database import Section, StateDatabase

if TYPE_CHECKING:
    from mmid.embedding.recording_embedder import RecordingEmbedder
    from mmid.models.spec import ModelSpec
    from mmid.recognition.speaker_assignment import SpeakerTurn

CACHE_VERSION = 2  # increment when the same input would give different turns
COLUMNS = ("path", "person", "name", "session", "speech", "start", "end", "margin")
TIME_DECIMALS = 3

OUTPUT_SPEC = OutputSpec(
    "identify",
    (INDEX_TABLE, SPEAKER_TURNS, RecordingFiles("{recording}.vtt"), RecordingFiles("{recording}.mp4")),
)


@dataclass(frozen=True)
class IdentifyConfig(DeviceConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    model: Annotated[StrPath, Option("Face, voice or fused model directory.", metavar="DIR")]
    render: Annotated[bool, Option("Also write each video with the speakers' names burned in.")] = False
    detector: DetectorOption = None
    vad_model: VadModelOption = None


@define_command(
    IdentifyConfig,
    OUTPUT_SPEC,
    group=CommandGroup.TRAINING,
    example="mmid identify tonight.mp4 --model runs/av -o who",
    terminal_columns=("start", "end", "person", "name"),
)
def identify(config: IdentifyConfig) -> Result:
    """Find who speaks when in a recording. A speaker who is not enrolled is `unknown`.

    The result has one row per speaker turn. An excluded person is also `unknown`.
    """
    command_input = read_inputs(config.inputs, config.exclude)
    identifier = _SpeakerIdentifier(config)

    with open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        media_index = MediaIndex(output.root, output.state)
        turns_by_recording: dict[RecordingKey, list[Segment]] = {}
        for segment in command_input.manifest.segments:
            try:
                if is_image(segment.path):
                    raise ItemError("is an image; use `mmid predict` for images", code="not_a_recording")
                fingerprint = media_index.get_fingerprint(segment)
                turns, read_error = identifier.identify_segment(segment, fingerprint, output.state)
            except ItemError as error:
                output.add_failure(segment, error)
                continue
            turns_by_recording.setdefault(RecordingKey(segment.path, fingerprint), []).extend(turns)
            if read_error:
                output.add_failure(segment, ItemError(read_error, code="incomplete_media"))
        media_index.save()

        for turns in turns_by_recording.values():
            turns.sort(key=lambda turn: turn.start or 0)
        _stage_annotations(turns_by_recording, output, render=config.render)
        all_turns = [turn for turns in turns_by_recording.values() for turn in turns]
        return output.finish(Manifest(list(COLUMNS), all_turns), _summarize_turns(all_turns))


def compute_settings_key(model_sha256: str, detector: ModelSpec, vad_model: ModelSpec) -> str:
    """Hash everything besides the input that the turns depend on. `model_sha256` is that of model.json."""
    return compute_digest(CACHE_VERSION, model_sha256, [detector.cache_id, vad_model.cache_id])


def compute_work_key(fingerprint: str, interval: Interval[float], settings_key: str) -> str:
    """Return the key under which the state database stores the turns of one interval of a recording."""
    return compute_digest(fingerprint, [interval.start, interval.end], settings_key)


class _SpeakerIdentifier:
    """Gives the turns of each input segment, from the state database if an earlier run stored them."""

    def __init__(self, config: IdentifyConfig) -> None:
        from mmid.recognition.serialization import load_recognition_model

        self._config = config
        self._model = load_recognition_model(config.model)
        self._excluded_people = read_excluded_people(config.exclude)
        detector = resolve_model("detect", config.detector, fallback=self._model.detector)
        self._vad_model = resolve_model("vad", config.vad_model)
        model_sha256 = compute_sha256(Path(config.model, DESCRIPTION_FILE))
        self._settings_key = compute_settings_key(model_sha256, detector, self._vad_model)

    @cached_property
    def _embedder(self) -> RecordingEmbedder:
        """Created on first use, so that a rerun with nothing to do imports no decoder and no network."""
        from mmid.embedding.recording_embedder import RecordingEmbedder
        from mmid.recognition.inference import create_branch_embedders

        embedders = create_branch_embedders(self._model, self._config.detector, self._config.runtime)
        return RecordingEmbedder(embedders, self._vad_model, self._config.runtime)

    def identify_segment(self, segment: Segment, fingerprint: str, state: StateDatabase) -> tuple[list[Segment], str]:
        """Return a segment per turn, and why a part of `segment` could not be read, or an empty string."""
        from mmid.recognition.speaker_assignment import assign_speakers

        work_key = compute_work_key(fingerprint, segment.interval, self._settings_key)
        stored_result = state.get(Section.WORK, work_key)
        if stored_result is None:
            embeddings = self._embedder.embed_recording(segment.path, segment.interval)
            turns, read_error = assign_speakers(self._model, embeddings.speech, embeddings.faces), embeddings.read_error
            state.update(Section.WORK, {work_key: _serialize_result(turns, read_error)})
        else:
            turns, read_error = _deserialize_result(stored_result)
        return [self._create_turn_segment(segment, turn, fingerprint) for turn in turns], read_error

    def _create_turn_segment(self, input_segment: Segment, turn: SpeakerTurn, fingerprint: str) -> Segment:
        person = self._model.labels[turn.identity_index] if turn.is_identified else UNKNOWN_PERSON
        if person in self._excluded_people:
            person = UNKNOWN_PERSON
        turn_segment = Segment(
            path=input_segment.path,
            start=round(turn.interval.start, TIME_DECIMALS),
            end=round(turn.interval.end, TIME_DECIMALS),
            person=person,
            name=self._model.names.get(person, ""),
            session=input_segment.session,
            extra={"margin": "" if person == UNKNOWN_PERSON else f"{turn.score:.3f}"},
        )
        # `forget` finds a turn's recording from the fingerprint at the start of this ID.
        return turn_segment.replace(speech=turn_segment.get_speech_id(fingerprint))


def _serialize_result(turns: list[SpeakerTurn], read_error: str) -> dict[str, Any]:
    stored_turns = [
        {"start": turn.interval.start, "end": turn.interval.end, "person": turn.identity_index, "margin": turn.score}
        for turn in turns
    ]
    return {"turns": stored_turns, "problem": read_error}


def _deserialize_result(stored_result: dict[str, Any]) -> tuple[list[SpeakerTurn], str]:
    from mmid.recognition.speaker_assignment import SpeakerTurn

    turns = [
        SpeakerTurn(Interval(turn["start"], turn["end"]), turn["person"], turn["margin"])
        for turn in stored_result["turns"]
    ]
    return turns, stored_result["problem"]


def _stage_annotations(
    turns_by_recording: dict[RecordingKey, list[Segment]], output: OutputDirectory, *, render: bool
) -> None:
    """Stage the RTTM file of all recordings, and the captions of each."""
    recording_names = get_recording_names(turns_by_recording)
    rttm_lines = []
    for recording, turns in turns_by_recording.items():
        label, file_stem = recording_names[recording]
        # Not `turn.interval`, which raises if rounding has left a turn empty.
        timed_turns = [(Interval(turn.start or 0.0, turn.end or 0.0), turn) for turn in turns]
        rttm_lines += [format_rttm_line(label, interval, turn.person) for interval, turn in timed_turns]
        captions = format_webvtt((interval, turn.name or turn.person) for interval, turn in timed_turns)
        captions_path = output.stage_text(f"{file_stem}.vtt", captions)
        if render:
            tag = compute_digest(recording.recording_id, captions)
            _render_video(recording.path, captions_path, f"{file_stem}.mp4", tag, output)
    output.stage_text(RTTM_FILE, "".join(rttm_lines))


def _render_video(path: str, captions_path: Path, name: str, tag: str, output: OutputDirectory) -> None:
    """Install the recording at `path` as `name` with its captions burned in, unless that file has `tag` already."""
    if output.has_file(name, tag):
        output.keep_file(name)
        return
    from mmid.media.captions import burn_captions

    scratch_path = create_scratch_path(output.scratch_directory, ".mp4")
    try:
        burn_captions(path, captions_path, scratch_path)
    except ItemError as error:
        output.add_failure(Segment(path), error)
    else:
        output.install_files({name: StagedFile(scratch_path, tag)})


def _summarize_turns(turns: list[Segment]) -> str:
    person_count = len({turn.person for turn in turns} - {UNKNOWN_PERSON})
    unknown_count = sum(turn.person == UNKNOWN_PERSON for turn in turns)
    people = format_count(person_count, "enrolled person", "enrolled people")
    return f"{format_count(len(turns), 'turn')} by {people}, {unknown_count:,} unknown"
