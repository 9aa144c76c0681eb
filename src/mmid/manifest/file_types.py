"""Media types by file name suffix."""

import os

IMAGE_SUFFIXES = frozenset(".avif .bmp .gif .jfif .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split())
_AUDIO_SUFFIXES = ".aac .ac3 .aif .aiff .amr .au .flac .m4a .mka .mp2 .mp3 .oga .ogg .opus .sph .wav .wma"
_VIDEO_SUFFIXES = ".3gp .asf .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .vob .webm .wmv"
RECORDING_SUFFIXES = frozenset([*_AUDIO_SUFFIXES.split(), *_VIDEO_SUFFIXES.split()])
MEDIA_SUFFIXES = IMAGE_SUFFIXES | RECORDING_SUFFIXES


def is_image(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES


def is_media(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in MEDIA_SUFFIXES
