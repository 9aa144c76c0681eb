# A GitHub Actions workflow that keeps a dataset up to date. Copy it to .github/workflows/ in a clone of mmid.
# It stores faces and voices in the repository's cache, so use it in a private repository only.
name: Rebuild the dataset
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
concurrency: data-set
permissions:
  contents: read
jobs:
  rebuild:
    runs-on: ubuntu-latest
    env:
      MMID_CACHE: work/cache
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/cache@v4
        with:
          path: work
          key: data-set-${{ github.run_id }}
          restore-keys: data-set-
      - name: Crawl
        # Exit code 3: some sittings failed. 75: the site requested a back-off. The fetched data is usable in both cases.
        run: mmid crawl riksdag --since 14d -o work/raw >/dev/null || [[ $? =~ ^(3|75)$ ]]
      - name: Extract, then delete the videos to keep the cache small
        run: |
          mmid extract-faces work/raw -o work/faces >/dev/null
          mmid vad work/raw -o work/voices >/dev/null
          rm -rf work/raw/videos
      - name: Clean and split
        run: mmid clean work/faces work/voices -o work/ok | mmid derive --per-class 10 -o work/data >/dev/null
      - uses: actions/upload-artifact@v4
        with:
          name: data-set
          path: work/data
