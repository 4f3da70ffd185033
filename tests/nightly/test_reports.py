from html.parser import HTMLParser
from xml.etree import ElementTree

from tests.support import git
from tests.support.nightly_harness import FLAVOURS

MARKUP = '<script>alert("错")</script> ]]> &amp; {{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def test_the_page_and_junit_tell_the_nights_and_keep_text_as_text(harness):
    harness.add_figure()
    harness.configure(FLAVOURS)
    harness.night()
    harness.night()
    complaint = f"printf '\\033[31merror: %s \\377\\001\\n' '{MARKUP}'; exit 1"
    harness.commit({"speed.txt": "50 GFLOPS\n"})
    harness.make(f'if [ "$1" = sweet ]; then {complaint}; fi')
    git(harness.upstream, "commit", "--amend", "-m", f"<img src=x>\x0c{MARKUP}")
    harness.night(1)

    page = Page(harness.report / "index.html")
    cells = [each["class"].split()[1] for each in page.all("a") if "class" in each]
    assert cells == ["slower", "unchanged", "built", "failed", "unchanged", "built"]
    assert f"error: {MARKUP} \ufffd" in page.text
    assert f"<img src=x>\x0c{MARKUP}" in page.text
    assert not page.all("script") and not page.all("img")
    labels = [each["aria-label"] for each in page.all("svg")]
    assert labels[1::2] == ["speed: gflops: 100", "speed: gflops: 100, 50"]
    assert all(label.startswith("build time, seconds: ") for label in labels[::2])
    ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
    for link in (each["href"] for each in page.all("a") if "href" in each):
        assert ids.count(link[1:]) == 1 if link.startswith("#") else (harness.report / link).is_file()
    assert [each["href"] for each in page.all("link")] == ["data:,"]

    suite = ElementTree.parse(harness.report / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "2", "0")
    plain, sweet = suite
    assert plain.find("failure").get("type") == "slower"
    assert "slower: speed: gflops lost 50%" in plain.findtext("system-out")
    assert sweet.find("failure").get("message") == "step 'make' exited with status 1"
    assert MARKUP in sweet.findtext("failure")


def test_a_failed_check_is_named(harness):
    harness.add_figure()
    harness.commit({"speed.txt": "no figure\x0b\n"})
    harness.night(1)
    failure = ElementTree.parse(harness.report / "junit.xml").find(".//failure")
    assert failure.get("type") == "verify"
    assert failure.get("message").startswith("1 of 1 checks failed: speed: ")
