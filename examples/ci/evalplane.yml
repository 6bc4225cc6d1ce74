# Gates a change to agent.json on its pull request, and makes it live on merge.
# Copy this file to .github/workflows/.
name: evalplane

on:
  pull_request:
    paths: [agent.json]
  push:
    branches: [main]
    paths: [agent.json]

permissions:
  contents: read

env:
  SUBJECT: harness:support-desk
  EVALPLANE_ADDRESS: ${{ vars.EVALPLANE_ADDRESS }}

jobs:
  propose:
    # A fork's pull request gets no secrets.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    concurrency:
      group: evalplane-${{ github.ref }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install your app's requirements, evalplane among them
        run: pip install -r requirements.txt
      - name: Gather the evidence, and hold
        # The title is anyone's text, so it reaches the shell only as a variable.
        env:
          EVALPLANE_API_KEY: ${{ secrets.EVALPLANE_API_KEY }}
          TITLE: ${{ github.event.pull_request.title }}
          URL: ${{ github.event.pull_request.html_url }}
        run: |
          evalplane propose "$SUBJECT" --changes agent.json --title "${TITLE:0:200}" --body "$URL" \
            --hold --wait --timeout 30m --markdown "$RUNNER_TEMP/summary.md"
      - name: Comment, whatever the verdict
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          URL: ${{ github.event.pull_request.html_url }}
        run: |
          if [ -f "$RUNNER_TEMP/summary.md" ]; then
            gh pr comment "$URL" --body-file "$RUNNER_TEMP/summary.md" --edit-last --create-if-none
          fi

  promote:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: evalplane-promote
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install your app's requirements, evalplane among them
        run: pip install -r requirements.txt
      - name: Make the held change live
        env:
          EVALPLANE_API_KEY: ${{ secrets.EVALPLANE_API_KEY }}
        run: |
          evalplane proposal promote "$SUBJECT" --changes agent.json \
            --wait --timeout 30m --markdown "$GITHUB_STEP_SUMMARY"
