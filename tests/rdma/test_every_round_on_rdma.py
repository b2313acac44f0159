"""One fault in a middle round fails the case on verbs too, whose NIC writes into place."""

import pytest
from spoiled import SHAPE, assert_all_caught, assert_caught

PATIENT = "--timeout 120"


def test_a_stale_page_among_rdma_writes():
    assert_caught("verbs", f"{SHAPE} {PATIENT} --op add,assign", 2, ["page"])


@pytest.mark.long
def test_every_strategy_operation_and_type(tmp_path):
    assert_all_caught("verbs", tmp_path, PATIENT)
