# Runs cuconform on a libcuda of your own at every push.
# Copy it to .github/workflows/, and set the two values under `env` and the build step.
name: CUDA conformance

on: [push, pull_request]

permissions:
  contents: read

env:
  # Name a tag or commit, so that new cases arrive when you choose.
  CUCONFORM: git+https://example.com/cuconform.git@v0.1.0
  DRIVER: build/libcuda.so.1

jobs:
  conformance:
    # A driver that needs a GPU needs a runner that has one.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      - name: Build the driver
        run: make

      - name: Install cuconform
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends \
            g++ pkg-config libfmt-dev nlohmann-json3-dev llvm-18-tools python3-venv
          python3 -m venv "$RUNNER_TEMP/cuconform"
          "$RUNNER_TEMP/cuconform/bin/pip" install "$CUCONFORM"
          echo "$RUNNER_TEMP/cuconform/bin" >> "$GITHUB_PATH"

      # Exit 1 is a failing case, and exit 2 a run with no verdict; both fail the job.
      # While gaps remain, `cuconform expect` writes a file to give to --expect.
      - name: Run the suite
        run: cuconform run --driver "$DRIVER" --out record.json

      - name: Keep the record
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: cuconform
          path: record.json
