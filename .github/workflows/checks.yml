name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    outputs:
      sessions: ${{ steps.list.outputs.sessions }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - run: python -m pip install nox uv
      - run: nox -s wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
      - name: List the other sessions
        id: list
        shell: bash
        run: |
          sessions=$(nox --list --json | jq -c 'map(.name) - ["wheel"]')
          echo "sessions=$sessions" >> "$GITHUB_OUTPUT"

  session:
    name: ${{ matrix.session }}
    needs: wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        session: ${{ fromJSON(needs.wheel.outputs.sessions) }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          # The last one runs nox.
          python-version: |
            3.11
            3.13
            3.x
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - run: python -m pip install nox uv
      - if: matrix.session == 'clang'
        run: sudo apt-get update && sudo apt-get install -y clang libomp-dev
      # The runner has Chromium and PostgreSQL already.
      - if: matrix.session == 'services'
        run: sudo apt-get update && sudo apt-get install -y wrk
      - if: matrix.session == 'configuration'
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@latest
          echo "$HOME/go/bin" >> "$GITHUB_PATH"
      - name: Run the session
        env:
          SESSION: ${{ matrix.session }}
        run: EASE_NATIVE_WHEEL=$(echo "$PWD"/dist/*.whl) nox -s "$SESSION"
