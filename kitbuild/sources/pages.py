"""Recognizes the login and error pages that servers send in place of a file, with the status 200."""

from __future__ import annotations

import re
from pathlib import Path

from kitbuild.sources.addresses import can_unpack
from kitbuild.sources.fetching import FetchError

_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<")
_HTML = re.compile(rb"(<(\?|!--)[^>]*>\s*)*<(!doctype\s+html|html|head|body|meta|title|script)[\s>]", re.I)
_PAGE_NAME = re.compile(r"\.[sx]?html?(\.(in|j2|jinja|tmpl))?$|\.(md|vue)$", re.I)
_PROGRAM_NAME = re.compile(r"\.(rpm|deb|run|bin|sh|jar|a|so[.\d]*)$", re.I)


def reject_page(file: Path, name: str, content_type: str) -> None:
    """`name` is the name that the recipe expects the file to have."""
    with open(file, "rb") as opened:
        start = opened.read(4096)
    markup = _MARKUP.match(start)
    if markup and ("html" in content_type or _HTML.match(start, markup.end() - 1)):
        is_page = not _PAGE_NAME.search(name)
    else:
        is_message = "json" in content_type and start.lstrip().startswith(b"{")
        is_page = is_message and bool(can_unpack(name) or _PROGRAM_NAME.search(name))
    if is_page:
        raise FetchError(
            "what the server sent looks like a web page, not like the file",
            hint="The server may need a login: open the address in a browser, and add the login to ~/.netrc "
            "or give the downloaded file with --source. If you do want a web page, give its `sha256`.",
        )
