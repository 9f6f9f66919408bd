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
    timeout-minutes: 25
    container:
      image: python:3.11-bookworm  # .ci/run installs Debian's packages, as root
      options: --shm-size 2g  # for Chromium and Ray
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
