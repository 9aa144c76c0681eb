#!/usr/bin/env bash
# Run the main pipeline on a mock parliament. `make demo` runs this with mmid on the PATH.
set -euo pipefail
examples_directory=$(dirname "$0")
root=${1:-demo}

if [ ! -f "$root/site/index.csv" ]; then
  echo "Generating a mock parliament in $root/site"
  python "$examples_directory/mock_parliament.py" "$root/site"
fi

rm -f "$root/site.log"
python -u -m http.server 0 --bind 127.0.0.1 --directory "$root/site" >"$root/site.log" 2>&1 &
server_pid=$!
trap 'kill $server_pid' EXIT
until site_url=$(grep -so 'http://127.0.0.1:[0-9]*' "$root/site.log"); do kill -0 $server_pid && sleep 0.1 || exit 1; done
no_proxy=127.0.0.1 mmid crawl riksdag --base-url "$site_url" --delay 0 -o "$root/raw" >/dev/null

if ! mmid models pull >/dev/null; then
  export MMID_DETECTOR=${MMID_DETECTOR:-haar}
  export MMID_FACE_MODEL=${MMID_FACE_MODEL:-hog}
  export MMID_VOICE_MODEL=${MMID_VOICE_MODEL:-mfcc}
  echo "The pretrained models could not be downloaded."
  echo "The demo continues with $MMID_DETECTOR, $MMID_FACE_MODEL and $MMID_VOICE_MODEL, which need no download."
  echo "haar, hog and mfcc are far less accurate than the defaults, and unsuitable for real recordings."
fi

bash "$examples_directory/main_job.sh" "$root/raw" "$root"
echo "The report is $root/report/report.html"
