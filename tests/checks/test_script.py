import io
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitbuild.checks import matcher
from kitbuild.core.redaction import Secrets
from kitbuild.recipe.model import RunCheck


def test_expect_reads_both_streams_line_by_line(harness):
    check = RunCheck(run="echo one; echo '96 of 96 passed' >&2", expect=[r"^\d+ of 96 passed$", r"one\n96"])
    assert harness.passes(check).summary.startswith("96 of 96 passed")


def test_every_expectation_must_hold(harness):
    outcome = harness.fails(RunCheck(run="echo 95 of 96", expect=["of 96", "96 of 96"]))
    assert outcome.problems == ["nothing in the output matches the expected '96 of 96'"]


def test_reject_quotes_the_line(harness):
    check = RunCheck(run="echo fine; echo 'case 3 MISMATCH at 7'; echo more", reject=["MISMATCH", "absent"])
    assert harness.fails(check).problems == [
        "the output matches the rejected 'MISMATCH': case 3 MISMATCH at 7"
    ]


def test_the_right_words_do_not_excuse_a_failure(harness):
    harness.fails(RunCheck(run="echo passed; exit 3", expect=["passed"]), "exited with status 3")
    harness.fails(RunCheck(run="false | cat; echo passed"), "exited with status 1")


@pytest.mark.parametrize("script", ["", " \n\n", "# to do\n  # later\r\n"])
def test_a_script_with_no_command_fails(harness, script):
    harness.fails(RunCheck(run=script), "tests nothing")


@pytest.mark.parametrize("script", ["kill -SEGV $$", "sh -c 'kill -SEGV $$'; true"])
def test_a_signal_is_named(harness, script):
    harness.fails(RunCheck(run=f"ulimit -c 0; {script}"), "signal 11 (Segmentation fault)")


def test_a_timeout_is_named(harness):
    harness.fails(RunCheck(run="sleep 60", timeout=0.2), "ran past its timeout of 0.2 s")


def test_output_may_be_chinese_crlf_or_not_text(harness):
    harness.passes(RunCheck(run=r"printf '\xff\xfe\0\n全部通过\r\n'", expect=["^全部[通]过$"]))


def test_options_reach_the_script_as_text(harness):
    check = RunCheck(run='echo "$word"', expect=[r"^\$\(exit 1\); x$"])
    harness.passes(check, variables={"word": "$(exit 1); x"})


def test_a_figure_is_the_last_one_printed(harness):
    check = RunCheck(run="echo 1.5 GFLOPS; echo 2.5e1 GFLOPS", figures={"gflops": r"(\S+) GFLOPS"})
    assert harness.passes(check).figures == {"gflops": 25.0}


@pytest.mark.parametrize(
    ("printed", "problem"),
    [("nothing", "was not printed"), ("fast GFLOPS", "not a number"), ("inf GFLOPS", "not a number")],
)
def test_a_figure_must_be_a_number(harness, printed, problem):
    assert not harness.fails(RunCheck(run=f"echo {printed}", figures={"f": r"(\S+) GFLOPS"}), problem).figures


def test_long_output_takes_flat_memory(harness):
    harness.passes(RunCheck(run="true"))  # imports
    check = RunCheck(run="head -c 100000000 /dev/zero; echo; echo the end", expect=["the end"])
    tracemalloc.start()
    try:
        harness.passes(check)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
        harness.log.unlink()


@pytest.mark.parametrize("expression", [r"^ab$", r"b\nxa", r"\Aab", r"ab\n\Z", r"\d+", r"(?<=x)ab"])
def test_windows_do_not_change_what_matches(monkeypatch, expression):
    monkeypatch.setattr(matcher, "WINDOW", 32)
    monkeypatch.setattr(matcher, "LONGEST_MATCH", 8)
    text = "".join(f"ab\nxab\nabx {n * 37}\n" for n in range(100)) + "ab\n"
    found = [match.group() for match in matcher.matches(io.StringIO(text), expression)]
    assert found == re.findall(expression, text, re.MULTILINE)


@pytest.mark.parametrize(
    "keys", [{"expect": ["(a+)+b"]}, {"reject": ["(a+)+b"]}, {"figures": {"f": "(a+)+b"}}], ids=str
)
def test_the_timeout_covers_matching_also_in_a_thread(harness, keys):
    check = RunCheck(run=f"echo {'a' * 80}", timeout=0.5, **keys)
    with ThreadPoolExecutor() as pool:
        pool.submit(harness.fails, check, "timeout of 0.5 s while matching '(a+)+b'").result()


def test_a_figure_is_found_after_a_long_line_of_dots(harness):
    script = r"head -c 3000000 /dev/zero | tr '\0' .; echo; echo 12.5 GFLOPS"
    check = RunCheck(run=script, figures={"f": "([0-9.]+) GFLOPS"}, reject=[".*FAILED"], timeout=300)
    assert harness.passes(check).figures == {"f": 12.5}


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["[ab]+", "a", ".*", r"\w+?", "[^b]*", "[a(]+"]),
    st.lists(
        st.sampled_from(["", "a", "b", " ", "|b", "(a| )", "$", r"\b", "[|)]?"]), min_size=2, max_size=2
    ),
    st.sampled_from(["{}{}{}", "({}{}){}", "(({}){}){}", "({}{})?{}", "({}{}){{2}}{}", r"({}){}\1{}"]),
    st.text("ab \n", max_size=12),
)
def test_skipping_a_repetition_does_not_change_what_matches(start, parts, form, text):
    expression = form.format(start, *parts)
    found = [(match.span(), match.groups()) for match in matcher.matches(io.StringIO(text), expression)]
    assert found == [(match.span(), match.groups()) for match in re.finditer(expression, text, re.MULTILINE)]


def test_expressions_see_what_the_log_masks(harness):
    script, secrets = "echo key=open-sesame; echo 12345 ms", Secrets([("token", "open-sesame")])
    check = RunCheck(run=script, expect=["key=open-"], reject=[r"\*"], figures={"ms": r"(\d+) ms"})
    outcome = harness.passes(check, secrets=secrets, variables={"pad_token": "12345"})
    assert (outcome.summary, outcome.figures) == ("key=***", {"ms": 12345})
    assert harness.log.read_text() == "key=***\n*** ms\n"
    rejected = harness.fails(RunCheck(run=script, reject=["ses"]), secrets=secrets)
    assert rejected.summary == "the output matches the rejected 'ses': key=***"
