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
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.txt
      # Weights and tables only. No reply of a model is kept, so each build is asked anew.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/huggingface/hub
            ~/.cache/tabgate/openml-v1
            ~/.cache/tabgate/files-v1
          key: weights-${{ hashFiles('pyproject.toml', 'cases/**/*.py') }}
          restore-keys: weights-
      - run: pip install -r requirements.txt
      - run: pytest gate/ --model prod --bench-no-values
      # The rest of reports/ holds rows, prompts and replies, so it stays on the runner.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: reports/no-values/
