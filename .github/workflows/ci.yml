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
        # With the other two builds in it, .ci/run would take over 40 minutes on two cores.
        command: [.ci/run, scripts/test tsan-core, scripts/test arm64]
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
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      # A push to main adds its result to the branch psbench-history.
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          name: loopback
          build: scripts/install-deps build && scripts/build
          command: >-
            build/psbench sweep --transport tcp,shm --strategy push,pull --data-mb 32
            --no-ceilings --repetitions 1 --out -
          budget: 300
          # The runs of a history land on different machines, but a pull request's share one.
          threshold: ${{ github.event_name == 'push' && '25%' || '5%' }}
