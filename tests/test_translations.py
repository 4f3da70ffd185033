"""Each page under docs/zh-CN/ keeps up with the English page at the same path under docs/."""

import os
import re

import pytest

from tests.support import ROOT

ENGLISH = ROOT / "docs"
CHINESE = ENGLISH / "zh-CN"
PAGES = sorted(page.relative_to(CHINESE) for page in CHINESE.rglob("*.md"))
FENCED = re.compile(r"^ *```.*?^ *```$", re.DOTALL | re.MULTILINE)

pytestmark = pytest.mark.parametrize("page", PAGES, ids=str)


def text_of(file):
    return file.read_text(encoding="utf-8")


def prose_of(file):
    return FENCED.sub("", text_of(file))


def test_the_code_blocks_are_the_same(page):
    assert FENCED.findall(text_of(CHINESE / page)) == FENCED.findall(text_of(ENGLISH / page))


def test_the_inline_code_is_the_same(page):
    def spans(file):
        return {span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", prose_of(file))}

    assert spans(CHINESE / page) == spans(ENGLISH / page)


@pytest.mark.parametrize("start", [r"#+ ", r" *\|"], ids=["headings", "table rows"])
def test_there_are_as_many(page, start):
    def count(file):
        return len(re.findall(f"^{start}", prose_of(file), re.MULTILINE))

    assert count(CHINESE / page) == count(ENGLISH / page)


def test_both_pages_link_to_each_other_under_the_title(page):
    chinese, english = CHINESE / page, ENGLISH / page
    assert text_of(chinese).splitlines()[2] == f"[English]({os.path.relpath(english, chinese.parent)})"
    assert text_of(english).splitlines()[2] == f"[中文]({os.path.relpath(chinese, english.parent)})"


def test_links_stay_in_chinese_where_they_can(page):
    file = CHINESE / page
    translated = {ROOT / "README.md", *(ENGLISH / each for each in PAGES)}
    body = re.sub(r"^\[English\]\(.*\)$", "", prose_of(file), count=1, flags=re.MULTILINE)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", body)
    assert [each for each in targets if (file.parent / each).resolve() in translated] == []
