"""Typed access to the crawler's sections of the state database."""

from msgspec import convert, to_builtins

from mmid.crawler.schema import CrawlState, DownloadState, SittingRecord, VideoRecord, decode_video_record
from mmid.storage.state_database import Section, StateDatabase


class CrawlStateStore:
    """Every write is committed at once, so a killed run loses no finished work."""

    def __init__(self, database: StateDatabase) -> None:
        self._database = database

    def read_crawl_states(self) -> dict[str, CrawlState]:
        return convert(self._database.read_section(Section.CRAWL_REQUESTS), dict[str, CrawlState])

    def put_crawl_state(self, key: str, state: CrawlState) -> None:
        self._database.update(Section.CRAWL_REQUESTS, {key: to_builtins(state)})

    def read_sittings(self) -> dict[str, SittingRecord]:
        return convert(self._database.read_section(Section.SITTINGS), dict[str, SittingRecord])

    def put_sitting(self, key: str, record: SittingRecord) -> None:
        self._database.update(Section.SITTINGS, {key: to_builtins(record)})

    def erase_person(self, person_id: str) -> None:
        """Delete the turns of the person who has `person_id` as their main or an alternate ID."""
        records = self.read_sittings()
        for record in records.values():
            record.sitting.turns = [turn for turn in record.sitting.turns if person_id not in turn.person.all_ids]
        self._database.update(Section.SITTINGS, to_builtins(records))

    def read_videos(self) -> dict[str, VideoRecord]:
        entries = self._database.read_section(Section.VIDEOS)
        return {file_name: decode_video_record(stored) for file_name, stored in entries.items()}

    def put_video(self, file_name: str, record: VideoRecord) -> None:
        self._database.update(Section.VIDEOS, {file_name: to_builtins(record)})

    def get_download(self, file_name: str) -> DownloadState:
        return convert(self._database.get(Section.DOWNLOADS, file_name) or {}, DownloadState)

    def put_download(self, file_name: str, state: DownloadState) -> None:
        self._database.update(Section.DOWNLOADS, {file_name: to_builtins(state)})

    def delete_download(self, file_name: str) -> None:
        self._database.update(Section.DOWNLOADS, {}, remove=[file_name])

    def delete_rejected_downloads(self) -> None:
        """Let videos that were rejected as invalid be downloaded again, even if the server's copy is unchanged."""
        downloads = convert(self._database.read_section(Section.DOWNLOADS), dict[str, DownloadState])
        file_names = [file_name for file_name, state in downloads.items() if state.error_message]
        self._database.update(Section.DOWNLOADS, {}, remove=file_names)
