"""Renders `junit.xml`, with one test case for each build."""

from __future__ import annotations

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from kitbuild.commands.nightly.history import Night, Result

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def document(name: str, night: Night) -> bytes:
    statuses = [result.status for result in night.builds]
    totals = {
        "name": name,
        "tests": str(len(statuses)),
        "failures": str(statuses.count("failed") + sum(bool(each.regressions) for each in night.builds)),
        "errors": str(statuses.count("interrupted")),
        "time": f"{night.seconds:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped="0", timestamp=night.started)
    suite.extend([_case(name, result) for result in night.builds])
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def _case(suite: str, result: Result) -> Element:
    case = Element("testcase", classname=suite, name=result.name, time=f"{result.seconds:.3f}")
    if failure := result.failure:
        message = f"{failure.headline} (the cause has changed)" if failure.earlier else failure.headline
        element = SubElement(case, "failure", type=failure.kind, message=message)
        element.text = "\n".join([failure.message, *failure.excerpt, failure.hint, *result.findings])
    elif result.regressions:
        element = SubElement(case, "failure", type="slower", message=result.regressions[0].text)
        element.text = "\n".join(result.findings)
    elif not result.good:
        SubElement(case, "error", type="interrupted", message="the nightly run was interrupted")
    lines = [result.status, *(change.text for change in result.changes), *result.findings]
    SubElement(case, "system-out").text = "\n".join(lines)
    return case
