"""A workflow cut short by a fault at each append."""

import os
from itertools import count

import pytest

from skillyard.core.fs.faults import StorageFault
from tests.durability.test_appends import newest
from tests.durability.workflow_sample import Sample


@pytest.fixture
def yard(rig):
    with Sample.host(rig) as yard:
        yield yard


@pytest.mark.slow
def test_a_workflow_resumes_after_a_fault_at_any_append(rig, yard, appends):
    """Before its commit. Set FAULT_COMMITS=1 for a fault after it."""
    known, doubted = set(), set()
    for number in count(1):
        sample = Sample(rig)
        appends.arm(number, commits="FAULT_COMMITS" in os.environ)
        try:
            sample.finish(yard)
        except StorageFault:
            sample.run_id = newest(yard, known)
            doubted |= sample.finish(yard)
            known.add(sample.run_id)
        else:
            break
    assert appends.count == number - 1 > 50  # so no fault was swallowed
    assert doubted == {"fetch a", "fetch bad", "fetch c", "status job"}
    print(f"{appends.count} appends")
