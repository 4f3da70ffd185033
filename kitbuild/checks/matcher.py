"""The program that matches a check's regular expressions, in constant memory.

It is a separate process, because nothing can interrupt `re` in a thread. It uses only the standard library,
so that it starts quickly. It reads a query as JSON, and prints a `Found` or null for each search.
"""

from __future__ import annotations

import json
import os
import re
import signal
import sys
from collections import deque
from collections.abc import Iterator
from io import TextIOBase

WINDOW = 1 << 20
LONGEST_MATCH = 1 << 18  # a longer match is found only when it lies within one window
_MARGIN = 1 << 13  # the text around a match, in which its line and any secret that it cuts are found

_WORD_START = r"((?<![\w.])|(?<=\dm)|(?<=\.\.))"  # also after a colour code, and after a row of dots
_MANTISSA = r"-?(\d+\.?\d*|(?<!\.)\.\d+)"
_MANTISSA_IN_A_WORD = r"(?<![\d.])\d+(\.\d+|(?=[eE]\+))"  # x1.5e3 and x1e+3 end in a number; case1e5 does not
_WITH_EXPONENT = re.compile(
    rf"({_WORD_START}{_MANTISSA}|{_MANTISSA_IN_A_WORD})([eE][-+]?|D[-+])\d+", re.ASCII
)

_CHARACTER_SET = r"\[\^?\]?(?:\\.|[^\]\\])*\]"
_LEADING_REPEAT = re.compile(rf"((?:\((?:\?:|\?P<\w+>)?)*)({_CHARACTER_SET}|\\[dDsSwW]|\.)[+*]")
_TOKEN = re.compile(rf"\\.|{_CHARACTER_SET}|\)[?*{{]?|.", re.DOTALL)
_UNUSUAL = re.compile(r"\\[1-9]|\(\?(?:P=|[(#]|[a-z]*x)")  # back-references, comments and verbose mode


def matches(file: TextIOBase, expression: str) -> Iterator[re.Match[str]]:
    """What `re.finditer` would find in the rest of the file."""
    pattern = re.compile(expression, re.MULTILINE)
    text, position = file.read(WINDOW), 0
    while more := file.read(WINDOW):
        # A match that starts later may continue in the next window, so it is handled there.
        settled = len(text) - LONGEST_MATCH
        for match in _find_all(pattern, text, position):
            if match.start() >= settled:
                break
            position = match.end()
            yield match
        # Text from before the next search's start is kept, for ^ and look-behinds.
        dropped = settled - LONGEST_MATCH
        text, position = text[dropped:] + more, max(position, settled) - dropped
    yield from _find_all(pattern, text, position)


def _find_all(pattern: re.Pattern[str], text: str, position: int) -> Iterator[re.Match[str]]:
    """`finditer`, in linear time also for `([0-9.]+) GFLOPS` on a line of dots.

    If such an expression fails at one dot, it fails at all that follow. So only the first is tried.
    """
    if repeated := _leading_repeat(pattern.pattern):
        guarded = re.compile(f"(?<!{repeated}){pattern.pattern}", pattern.flags)
        while True:
            match = pattern.match(text, position) or guarded.search(text, position)
            if not match:
                return
            if match.end() == match.start():
                break  # `finditer` has its own rule for what follows an empty match
            position = match.end()
            yield match
    yield from pattern.finditer(text, position)


def _leading_repeat(expression: str) -> str:
    """The set of characters with whose unlimited repetition every match starts; empty if there is none."""
    start = _LEADING_REPEAT.match(expression)
    if not start or _UNUSUAL.search(expression):
        return ""
    depth = 0  # of the groups that were opened after the repetition
    for token in _TOKEN.findall(expression, start.end()):
        if not depth and token in ("|", ")?", ")*", "){"):
            return ""
        depth = max(depth + (token == "(") - token.startswith(")"), 0)
    return start[2]


def _search(path: str, start: int, expression: str, which: str) -> tuple[str, int, int, str] | None:
    with open(path, encoding="utf-8", errors="replace") as file:
        file.seek(start)
        if which == "line":
            found = (match for line in file if (match := re.search(expression, line.rstrip("\n"))))
            match = next(found, None)
        elif which == "last":
            match = next(iter(deque(matches(file, expression), maxlen=1)), None)
        else:
            match = next(matches(file, expression), None)
    if not match:
        return None
    left = max(match.start() - _MARGIN, 0)
    end = min(match.end(), match.start() + _MARGIN)
    return match.string[left : end + _MARGIN], match.start() - left, end - left, _group(match)


def _group(match: re.Match[str]) -> str:
    """A number with an exponent stays whole if the match cuts it: `[0-9.]+ ms` would read 1.5e+03 ms as 3."""
    start, end = match.span(1 if match.re.groups else 0)
    for number in _WITH_EXPONENT.finditer(match.string, max(start - 64, 0), end + 64):
        is_cut = number.start() < match.start() or match.end() < number.end()
        if is_cut and number.start() < end and start < number.end():
            start, end = min(start, number.start()), max(end, number.end())
    return match.string[start:end]


def _main() -> None:
    query = json.load(sys.stdin)
    # End when kitbuild is killed.
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == query["parent"] or sys.exit(1))
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    for expression, which in query["searches"]:
        print(json.dumps(_search(query["path"], query["start"], expression, which)), flush=True)
    signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    _main()
