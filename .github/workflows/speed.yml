name: Speed

on:
  pull_request:

permissions:
  contents: read

jobs:
  regression:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2  # the merge commit, and the base branch as its first parent
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install scipy uv
      - name: Time the base and the pull request on this machine
        shell: bash
        run: python -m benchmarks.regression --base HEAD^1 | tee -a "$GITHUB_STEP_SUMMARY"
