name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        tests:  # together, all of them
          - tests/browser
          - tests/jobs tests/cli tests/store
          - --ignore tests/browser --ignore tests/jobs --ignore tests/cli --ignore tests/store
    env:
      UV_TORCH_BACKEND: cpu
    container:
      image: python:3.11-bookworm  # .ci/run installs Debian's packages, as root
      options: --shm-size 2g  # for Chromium and Ray
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run ${{ matrix.tests }}
