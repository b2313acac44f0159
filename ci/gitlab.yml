# A job that extends .psbench gates merge requests on a benchmark, and charts its history on the
# default branch. It sets PSBENCH_SOURCE to psbench's git URL, and scripts/ci-benchmark's flags
# as variables: PSBENCH_CI_COMMAND, PSBENCH_CI_BUILD, and so on. docs/reference/regressions.md has an example.
.psbench:
  image: debian:12
  variables:
    PSBENCH_CI_NAME: $CI_JOB_NAME_SLUG
    PSBENCH_CI_OUT: psbench-ci
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - |
      if ! { command -v git && command -v python3; } >/dev/null; then
        apt-get -qq update
        apt-get -qq install -y ca-certificates git python3
      fi
    - |
      psbench_source=$(mktemp -d)
      git -C "$psbench_source" init -q
      git -C "$psbench_source" fetch -q --depth=1 -- \
        "${PSBENCH_SOURCE:?set it to the git URL of psbench}" "${PSBENCH_REF:-HEAD}"
      git -C "$psbench_source" checkout -q FETCH_HEAD
    - |
      if [ -z "${PSBENCH_CI_PSBENCH:-}" ]; then
        "$psbench_source/scripts/install-deps" build
        "$psbench_source/scripts/build"
        export PSBENCH_CI_PSBENCH="$psbench_source/build/psbench"
      fi
    - |
      # Only a merged results pipeline sets the target's commit, and there it is the right base.
      base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-${CI_MERGE_REQUEST_DIFF_BASE_SHA:-}}
      export PSBENCH_CI_BASE="${PSBENCH_CI_BASE:-$base}"
      if [ -n "${CI_MERGE_REQUEST_IID:-}" ]; then mode=pull-request; else mode=history; fi
      "$psbench_source/scripts/ci-benchmark" "$mode"
  artifacts:
    when: always
    paths:
      - $PSBENCH_CI_OUT/
    reports:
      junit: $PSBENCH_CI_OUT/*/junit.xml
