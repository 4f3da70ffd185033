"""Recognizes what servers send in place of a file with the status 200, such as login and error pages."""

from __future__ import annotations

import re
from pathlib import Path

from kitbuild.sources.addresses import can_unpack
from kitbuild.sources.fetching import FetchError

_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<")
_HTML = re.compile(rb"(<(\?|!--)[^>]*>\s*)*<(!doctype\s+html|html|head|body|meta|title|script)[\s>]", re.I)
_ERROR = re.compile(rb"""["<](error|errcode|code|message|msg)[">]""", re.I)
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
        is_message = markup or not start or ("json" in content_type and start.lstrip().startswith(b"{"))
        is_binary = can_unpack(name) or _PROGRAM_NAME.search(name)
        is_page = bool(is_message and (is_binary or ("." not in name and _ERROR.search(start[:200]))))
    if is_page:
        raise FetchError(
            "what the server sent looks like a web page or an error message, not like the file",
            hint="The server may need a login: open the address in a browser, and add the login to ~/.netrc "
            "or give the downloaded file with --source. If you do want a web page, give its `sha256`.",
        )


def reject_altered(file: Path, kept_as: str, is_compressed: bool) -> None:
    """`kept_as` is the name of a file that is not unpacked."""
    hint = "If the file is right as it is, give its `sha256`. Otherwise use a mirror, or --source."
    if is_compressed and kept_as and not kept_as.endswith("gz"):
        raise FetchError("the server compressed the file, although it was asked not to", hint=hint)
    with open(file, "rb") as opened:
        is_tar = opened.read(262)[257:] == b"ustar"
        opened.seek(max(file.stat().st_size - 1024, 0))
        if is_tar and any(opened.read()):
            raise FetchError("the tar file is truncated: it has no end mark", hint=hint)
