"""A program written against a release keeps working: no name, flag or route goes away."""

from tests.promises.surface import recorded, surface


def test_all_that_was_released_is_still_there_and_all_that_is_new_is_recorded():
    released, now = recorded(), surface()
    assert not sorted(released - now), "Users rely on these. Keep them, and add beside them."
    assert not sorted(now - released), "To keep these for good: python -m tests.promises.surface"
