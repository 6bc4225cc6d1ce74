# Runs a task suite each night and on demand, in shards, and pools them into one verdict.
# Copy this file to .github/workflows/. Each trial spends real inference.
name: suite

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      trials:
        description: Trials of each task
        default: "3"

permissions:
  contents: read

concurrency: suite

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      max-parallel: 2 # the shards share one rate limit
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install your requirements, evalplane[server,openai] among them
        run: pip install -r requirements.txt
      - name: Install the sandbox, and let it make user namespaces
        run: |
          sudo apt-get update && sudo apt-get install -y bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run this shard, and leave the verdict to the report
        env:
          OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          MODEL: ${{ vars.SUITE_MODEL }}
          TRIALS: ${{ inputs.trials || '3' }}
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        run: |
          evalplane suite run suite --agent harness --model "$MODEL" --trials "$TRIALS" \
            --shard "$SHARD/$SHARDS" --out "shard-$SHARD.json" || [[ $? == [34] ]]
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json
          overwrite: true

  report:
    needs: shard
    # It fails, by name, on a shard that is missing.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install your requirements, evalplane[server] among them
        run: pip install -r requirements.txt
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - name: Pool the shards
        run: |
          evalplane suite report shard-*.json \
            --out suite.json --junit suite.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            suite.json
            suite.xml
          overwrite: true
