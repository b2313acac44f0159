"""Which is faster for a model, on hosts with a link of 100 Mbit/s each way."""

import pytest
from fleet import Fleet
from harness import psbench, undisturbed

MB_PER_S = 12.5


def steps_on_four_hosts(lab, flags, out):
    """Each strategy's steps per second, and those that its busiest host's bytes allow."""
    flags += " --sync --workers 4 --no-ceilings --repetitions 1"
    # Several hosts send to one at once. A short queue would drop that, and TCP would time out.
    with Fleet(lab, 4, mbit=8 * MB_PER_S, queue="1s"):
        sweep = f"sweep {lab.on(4)} --interface eth1 {flags} --out -"
        outcome = undisturbed(lambda: lab.psbench(sweep))
    out.write_text(outcome.stdout)
    print(psbench(f"report {out}").stdout)
    steps, allowed = {}, {}
    for case in outcome.cases:
        strategy, host = case["params"]["strategy"], case["busiest_host"]
        # A lone server is read and then pushed to. Every other host sends while it receives.
        lone = strategy == "both" and case["params"]["ps"] == 1
        in_turn = host["bytes_in"] + (host["bytes_out"] if lone else 0)
        steps[strategy], allowed[strategy] = case["steps_per_s"], MB_PER_S * 1e6 / in_turn
    return steps, allowed


@pytest.mark.quiet
def test_sparse_tensors_go_faster_through_servers(lab, tmp_path):
    model, out = "--model lm1b --data-mb 20", tmp_path / "r.json"
    slow, slow_allowed = steps_on_four_hosts(lab, f"{model} --strategy allreduce --iters 1", out)
    flags = f"{model} --strategy both,hybrid --colocate --ps 4 --iters 10"
    steps, allowed = steps_on_four_hosts(lab, flags, out)
    for strategy in "both", "hybrid":
        predicted = allowed[strategy] / slow_allowed["allreduce"]
        assert predicted > 20
        assert steps[strategy] / slow["allreduce"] == pytest.approx(predicted, rel=0.4)


@pytest.mark.quiet
def test_dense_tensors_go_faster_by_allreduce_than_through_one_server(lab, tmp_path):
    flags = "--model resnet50 --data-mb 3 --fuse 4MiB --colocate --ps 1 --iters 2"
    flags += " --strategy both,allreduce"
    steps, allowed = steps_on_four_hosts(lab, flags, tmp_path / "r.json")
    assert allowed["allreduce"] / allowed["both"] == pytest.approx(4, rel=0.01)
    assert steps["allreduce"] / steps["both"] == pytest.approx(4, rel=0.25)
