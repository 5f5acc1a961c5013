from contextlib import closing

import pytest

from tests.docs.pages import QUICK_STARTS, blocks, session
from tests.docs.terminal import Terminal

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("page", QUICK_STARTS, ids=lambda page: page.stem)
def test_a_reader_sees_what_the_page_shows(page, tmp_path, monkeypatch):
    with closing(Terminal(tmp_path, monkeypatch)) as terminal:
        for block in blocks(pages=[page]):
            if block.file_name:
                terminal.save(block.file_name, block.text)
                continue
            assert block.language == "console", f"{block} is neither saved nor typed"
            for command, shown in session(block):
                terminal.type(command, shown)
