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
      - run: pytest cases --model prod --bench-strict --bench-report --junitxml=reports/junit.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: reports/
