"""Settings that select the hardware for a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RuntimeConfig:
    device: str = "auto"  # as given to --device; `resolve_device` validates it
    jobs: int | None = None  # core count; `None` uses all cores
