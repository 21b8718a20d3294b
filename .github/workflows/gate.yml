name: gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      # Weights and tables are kept. The call cache is not read, so that a change to an engine is judged too.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/huggingface
            ~/.cache/tabgate/openml-v1
            ~/.cache/tabgate/files-v1
          key: downloads-${{ hashFiles('cases/**') }}
          restore-keys: downloads-
      - run: make setup
      - name: Gate
        run: >
          .venv/bin/pytest cases --bench-fresh --bench-no-values -k 'not (smollm2 and protocol:table)'
          --model smollm2-135m --model logreg --model logreg-plain --model naive_argmax
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: reports/no-values/
