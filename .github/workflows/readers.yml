name: other readers

on:
  push:
    branches: [main]
  pull_request:
    paths:
      - .github/workflows/readers.yml
      - src/bernhf/interop/**
      - src/bernhf/model/**
      - src/bernhf/shapes/**
      - tests/helpers/**
      - tests/interop/**
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  hs3:
    # ROOT and pyhs3 read our exports, and we read ROOT's. Each has a Python of its own.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      OMP_NUM_THREADS: "1"
      OPENBLAS_NUM_THREADS: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the readers
        run: |
          micromamba create -q -y -p "$RUNNER_TEMP/root" -c conda-forge root_base=6.40
          micromamba create -q -y -p "$RUNNER_TEMP/old-root" -c conda-forge root_base=6.32
          python -m venv "$RUNNER_TEMP/pyhs3"
          "$RUNNER_TEMP/pyhs3/bin/pip" install -q pyhs3==0.4.2
          {
            echo "ROOT_PYTHON=$RUNNER_TEMP/root/bin/python"
            echo "OLD_ROOT_PYTHON=$RUNNER_TEMP/old-root/bin/python"
            echo "PYHS3_PYTHON=$RUNNER_TEMP/pyhs3/bin/python"
          } >> "$GITHUB_ENV"
      - name: Install bernhf
        run: |
          python -m venv .venv
          .venv/bin/pip install -q -e '.[test]'
      - name: Compare the likelihoods
        run: .venv/bin/pytest tests/interop -k hs3
