name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # With ThreadSanitizer's build in it, .ci/run would take over 40 minutes on two cores.
        command: [.ci/run, scripts/test tsan-core]
    container:
      # The RDMA guest needs Debian, and the shaped links need network namespaces.
      image: debian:12
      options: --privileged --init
    steps:
      - name: Install git and the CUDA compiler
        run: |
          apt-get -qq update
          apt-get -qq install -y bzip2 ca-certificates curl git
          curl -fsSLO https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i cuda-keyring_1.1-1_all.deb
          apt-get -qq update
          apt-get -qq install -y cuda-nvcc-13-0 cuda-cudart-dev-13-0
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ${{ matrix.command }}

  regressions:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          path: candidate
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: baseline
      - name: Build both
        run: |
          for side in baseline candidate; do
            "$side/scripts/install-deps" build
            "$side/scripts/build"
          done
      - name: Alternate them
        run: >-
          candidate/build/psbench ab --baseline baseline/build/psbench --candidate candidate/build/psbench
          --transport tcp,shm --strategy push,pull --data-mb 32 --budget 5m --out verdict.md --out verdict.xml
      - name: Show the verdicts
        if: ${{ !cancelled() && hashFiles('verdict.md') != '' }}
        run: cat verdict.md >>"$GITHUB_STEP_SUMMARY"
