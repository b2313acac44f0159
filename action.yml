name: psbench
description: Gate pull requests on a network benchmark, and chart its history on the main branch.

# An empty input takes the default of scripts/ci-benchmark. docs/reference/regressions.md has examples.
inputs:
  command:
    description: A shell command that prints a format that `psbench import` reads.
    required: true
  build:
    description: A shell command to run once in each checkout, before the benchmark.
  name:
    description: This benchmark's folder and artifact. Give each job of a matrix its own.
    default: benchmark
  out:
    description: Where to write the summary, the JUnit report and the charts.
    default: psbench-ci
  psbench:
    description: The path of a psbench. Without it, the action builds one from its own source.
  timeout:
    description: The most seconds that one run of the benchmark may take (600).
  threshold:
    description: A smaller change does not count (5%).
  metric:
    description: What to compare, of rate (the default), mean, p50, p99, p999 and cpu.
  base:
    description: The commit to compare with. A pull request or a merge queue supplies it.
  budget:
    description: The seconds in which to decide a pull request's cases (60, or 12 pairs of runs).
  branch:
    description: The branch that holds the history (psbench-history).
  remote:
    description: The remote or URL of the repository that holds that branch (origin).
  main-branch:
    description: The branch whose commits are added to the history.
    default: ${{ github.event.repository.default_branch }}

runs:
  using: composite
  steps:
    - name: Run the benchmark
      shell: bash
      # Inputs travel in the environment, so that this step's shell never parses them.
      env:
        PSBENCH_CI_COMMAND: ${{ inputs.command }}
        PSBENCH_CI_BUILD: ${{ inputs.build }}
        PSBENCH_CI_NAME: ${{ inputs.name }}
        PSBENCH_CI_OUT: ${{ inputs.out }}
        PSBENCH_CI_PSBENCH: ${{ inputs.psbench }}
        PSBENCH_CI_TIMEOUT: ${{ inputs.timeout }}
        PSBENCH_CI_THRESHOLD: ${{ inputs.threshold }}
        PSBENCH_CI_METRIC: ${{ inputs.metric }}
        PSBENCH_CI_BASE: ${{ inputs.base }}
        PSBENCH_CI_BUDGET: ${{ inputs.budget }}
        PSBENCH_CI_BRANCH: ${{ inputs.branch }}
        PSBENCH_CI_REMOTE: ${{ inputs.remote }}
        MAIN_BRANCH: ${{ inputs.main-branch }}
        MERGE_QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
      run: |
        : "${PSBENCH_CI_BASE:=$MERGE_QUEUE_BASE}"
        if [ "$GITHUB_EVENT_NAME" = pull_request ]; then
          # The checkout is a trial merge. The event's base.sha can be older than its first parent.
          : "${PSBENCH_CI_BASE:=$GITHUB_SHA^}"
        fi
        if [ -n "$PSBENCH_CI_BASE" ]; then
          mode=pull-request
        elif [[ $GITHUB_REF = "refs/heads/$MAIN_BRANCH" &&
                $GITHUB_EVENT_NAME =~ ^(push|schedule|workflow_dispatch)$ ]]; then
          mode=history
        else
          echo "::error::Run psbench on pull requests or on $MAIN_BRANCH, or give it a base."
          exit 2
        fi
        if [ -z "$PSBENCH_CI_PSBENCH" ]; then
          "$GITHUB_ACTION_PATH/scripts/install-deps" build
          "$GITHUB_ACTION_PATH/scripts/build"
          PSBENCH_CI_PSBENCH=$GITHUB_ACTION_PATH/build/psbench
        fi
        # In a container job another user owns the checkout, which git would then refuse.
        setting=${GIT_CONFIG_COUNT:-0}
        export "GIT_CONFIG_KEY_$setting=safe.directory" \
          "GIT_CONFIG_VALUE_$setting=$GITHUB_WORKSPACE" GIT_CONFIG_COUNT=$((setting + 1))
        status=0
        "$GITHUB_ACTION_PATH/scripts/ci-benchmark" "$mode" || status=$?
        summary=${PSBENCH_CI_OUT:-psbench-ci}/${PSBENCH_CI_NAME:-benchmark}/summary.md
        if [ -f "$summary" ]; then cat -- "$summary" >>"$GITHUB_STEP_SUMMARY"; fi
        exit "$status"
    - name: Keep the reports
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: psbench-${{ inputs.name || 'benchmark' }}
        path: ${{ inputs.out || 'psbench-ci' }}/${{ inputs.name || 'benchmark' }}
        if-no-files-found: ignore
        overwrite: true
