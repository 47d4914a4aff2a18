# Copy to .github/workflows/, beside nightly.yml, whose results are the baselines.
name: harness pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: harness-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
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
        uses: actions/cache/restore@v4
        with:
          path: .harness-cache
          key: harness-models-${{ hashFiles('modelzoo.toml', 'modelzoo.lock') }}
          restore-keys: harness-models-
      - name: Restore the nightly results
        uses: actions/cache/restore@v4
        with:
          path: results
          key: harness-results-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: harness-results-
          # With no baselines, everything would be new, and green.
          fail-on-cache-miss: true

      - name: Run
        id: run
        # Status 3 means that some cases failed. The comparison reports those, unless they are accepted.
        run: |
          before=$(find results/runs -name run.parquet | wc -l)
          harness run || [ $? = 3 ]
          [ "$(find results/runs -name run.parquet | wc -l)" -gt "$before" ]
      - name: Compare
        run: harness compare --markdown "$GITHUB_STEP_SUMMARY" --junit out/junit.xml

      - name: Write the report
        if: ${{ !cancelled() && steps.run.outcome == 'success' }}
        run: harness report --output out/report.html
      - name: Publish the report
        if: ${{ !cancelled() && steps.run.outcome == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: harness-${{ github.run_attempt }}
          path: out
