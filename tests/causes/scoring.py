"""Which causes were really present in a run, judged without the diagnosis's evidence."""

import collections

# The shares of a rate below which a cost has lowered it, and below which that cost matters as much
# as what was planted.
SLOWED, DOMINATED = 0.9, 0.7


def truth_of(scenario, verified=1, kept=None):
    """`verified` is the quiet rate over that with `--verify last`. `kept` is, for a run under load,
    its rate over the quiet one."""
    right, present = {scenario.cause}, {scenario.cause, *scenario.also}
    if verified < SLOWED:
        present.add("verification")
    if verified < DOMINATED:
        right.add("verification")
    # Only a shaper or a quota sets a rate that load may leave alone. Any other needs the CPUs, and
    # varies from run to run by more than load may cost.
    if kept is not None and scenario.cause not in ("wire", "quota"):
        present.add("neighbour")
    if kept is not None and kept < SLOWED:
        present.add("neighbour")
        right.add("neighbour")
        # Timeouts make a lossy run's rate vary by more than any load does.
        if kept < DOMINATED and scenario.cause != "loss":
            right = {"neighbour"}
        # The other plants still cost time, but a link that is half idle limits nothing.
        if kept < 0.5:
            present.discard("wire")
    return {"busy": kept is not None, "right": sorted(right), "present": sorted(present)}


def grade(truth, case):
    cause = case["limit"]["cause"]
    disturbed = any(each["kind"] == "disturbed" for each in case.get("warnings", []))
    if disturbed and not {"neighbour", "quota"} & set(truth["present"]):
        return "wrong"
    if cause == "unknown":
        return "unknown"
    if cause in truth["right"]:
        return "right"
    return "secondary" if cause in truth["present"] else "wrong"


def tally(runs):
    """Counts the grades of the quiet runs and of the busy ones."""
    grades = {False: collections.Counter(), True: collections.Counter()}
    for run in runs:
        truth = run["truth"]
        grades[truth["busy"]][grade(truth, run["cases"][0])] += 1
    return grades[False], grades[True]
