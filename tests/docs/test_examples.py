"""Every example of the manual works, in a clone."""

import shutil

import pytest

from tests.docs.examples import try_blocks
from tests.docs.pages import PAGES, ROOT, blocks, name_of


@pytest.fixture(autouse=True)
def clone(rig):
    shutil.copytree(ROOT / "examples", "examples")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_the_examples_work(page, request):
    try_blocks(page, blocks(page), request)
