"""Inspect the files of an output directory."""

from pathlib import Path


def list_visible_files(directory):
    """Map each relative POSIX path to its Path, for the files outside the .mmid state directory."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file() and ".mmid" not in path.parts)
    return {path.relative_to(directory).as_posix(): path for path in paths}


def read_contents(directory):
    """Map each visible file's relative path to its bytes."""
    return {name: path.read_bytes() for name, path in list_visible_files(directory).items()}


def get_file_stamps(directory, suffixes=(".jpg", ".wav", ".mp4")):
    """Map each media file's relative path to its inode and mtime, which change when it is rewritten."""
    return {
        name: (path.stat().st_ino, path.stat().st_mtime_ns)
        for name, path in list_visible_files(directory).items()
        if path.suffix in suffixes
    }
