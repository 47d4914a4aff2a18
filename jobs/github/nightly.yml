# Copy to .github/workflows/, and set the repository variable HARNESS_SOURCE (see docs/ci.md).
name: harness nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Each night starts from the results of the one before.
concurrency: harness-nightly

jobs:
  nightly:
    runs-on: ubuntu-latest
    env:
      HARNESS_CACHE: ${{ github.workspace }}/.harness-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install harness
        env:
          SOURCE: ${{ vars.HARNESS_SOURCE }}
        run: pip install "${SOURCE:?set the repository variable HARNESS_SOURCE}"
      - name: Restore the downloaded models
        uses: actions/cache@v4
        with:
          path: .harness-cache
          key: harness-models-${{ hashFiles('modelzoo.toml', 'modelzoo.lock') }}
          restore-keys: harness-models-
      - name: Restore the results
        uses: actions/cache/restore@v4
        with:
          path: results
          key: harness-results-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: harness-results-

      - name: Run
        id: run
        # Status 3 means that some cases failed. The comparison reports those, unless they are accepted.
        run: |
          before=$(find results/runs -name run.parquet 2>/dev/null | wc -l)
          harness run || [ $? = 3 ]
          [ "$(find results/runs -name run.parquet | wc -l)" -gt "$before" ]
      - name: Compare
        run: harness compare --markdown "$GITHUB_STEP_SUMMARY" --junit out/junit.xml

      - name: Write the report and bound the store
        if: ${{ !cancelled() && steps.run.outcome == 'success' }}
        run: |
          harness report --output out/report.html
          harness gc --max-gib 3
      - name: Save the results, also on a red night
        if: ${{ !cancelled() && steps.run.outcome == 'success' }}
        uses: actions/cache/save@v4
        with:
          path: results
          key: harness-results-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Publish the report, and a copy of the tables that outlasts the cache
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: harness-${{ github.run_attempt }}
          path: |
            out
            results/runs
            results/comparisons
