#!/usr/bin/env bash
# The main pipeline: from a manifest of speeches and its videos to three models and their evaluation.
# Usage: main_job.sh SPEECHES OUTPUT_DIRECTORY. A rerun after adding sessions processes only the new ones.
set -euo pipefail
speeches=${1:?the manifest of speeches, or its directory}
root=${2:?the output directory}

mmid extract-faces "$speeches" -o "$root/faces" >/dev/null
mmid vad "$speeches" -o "$root/voices" >/dev/null
mmid clean "$root/faces" "$root/voices" -o "$root/ok" | mmid derive --per-class 10 -o "$root/data" >/dev/null
mmid train-face "$root/data" -o "$root/runs/face" >/dev/null
mmid train-voice "$root/data" -o "$root/runs/voice" >/dev/null
mmid fuse "$root/data" --face "$root/runs/face" --voice "$root/runs/voice" -o "$root/runs/av" >/dev/null
mmid eval "$root/data" --model "$root/runs/face" --model "$root/runs/voice" --model "$root/runs/av" -o "$root/report"
