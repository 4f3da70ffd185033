import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

import kitbuild
from kitbuild import checks
from kitbuild.recipe.model import Benchdnn, BenchdnnCheck
from tests.support import write

SAMPLES = Path(__file__).parent.parent / "data" / "benchdnn"
INDEX = [line.split("\t") for line in (SAMPLES / "INDEX.tsv").read_text().splitlines() if ".txt\t" in line]
VERDICTS = {
    "all-passed": (True, "9 of 9 passed"),
    "some-skipped": (True, "9 of 18 passed, 9 skipped"),
    "verbose-impl": (True, "2 of 2 passed (gemm:jit:f32, gemm:jit)"),
    "verbose-onednn": (True, "2 of 2 passed"),
    "ref-only": (True, "9 of 9 passed"),  # only `implementation` or `calls` can object
    "all-skipped": (False, "at least 1 case must pass: 0 of 9 passed, 9 skipped"),
    "mistrusted": (False, "0 of 2 passed, 2 mistrusted"),
    "zero-tests": (False, "0 of 0 passed"),
    "unknown-driver": (False, "err: unknown driver"),
    "listed": (False, "--mode=L"),
    "perf": (False, "--mode=P"),
    "perf-wrong-gemm": (False, "--mode=P"),
    "failed": (False, "6 of 9 passed, 3 failed"),
    "unimplemented": (False, "0 of 2 passed, 2 unimplemented, 2 failed"),
    "crash": (False, "signal 11"),
    "timeout": (False, "status 124"),
    "missing-batch": (False, "cannot open file inputs/matmul/no_such_file"),
    "bad-option": (False, "unknown option"),
}


def replay(harness, text, status=0, args=("--matmul", "1x1:1x1"), **fields):
    program = f'#!/bin/sh\ncat "$0.txt"\nexit {status}\n'
    write(harness.kit, {"tests/benchdnn": program, "tests/benchdnn.txt": text})
    return BenchdnnCheck(benchdnn=Benchdnn(program="tests/benchdnn", args=list(args), **fields))


def sample(name):
    return (SAMPLES / f"{name}.txt").read_text()


def case(implementation, state="PASSED", mode=""):
    problem = f"{mode}--matmul 1x1:1x1"
    return f"create: {problem}\noneDNN implementation: {implementation}\n0:{state} __REPRO: {problem}\n"


def test_all_recordings_have_a_verdict():
    assert sorted(name for name, _, _ in INDEX) == sorted(f"{name}.txt" for name in VERDICTS)


@pytest.mark.parametrize(("name", "status", "command"), INDEX, ids=[row[0] for row in INDEX])
def test_recorded_outcome(harness, name, status, command):
    args = shlex.split(command.partition("./benchdnn")[2])
    outcome = harness.run(replay(harness, sample(name[:-4]), status, args))
    passed, phrase = VERDICTS[name[:-4]]
    assert outcome.passed == passed
    assert phrase in outcome.summary


@pytest.mark.parametrize("name", [name for name, (passed, _) in VERDICTS.items() if not passed])
def test_output_alone_condemns_a_bad_run(harness, name):
    harness.fails(replay(harness, sample(name)))


def test_exit_status_alone_condemns_a_run(harness):
    harness.fails(replay(harness, sample("all-passed"), status=1), "exited with status 1")


def test_failing_cases_come_with_their_repro_lines(harness):
    outcome = harness.fails(replay(harness, sample("failed"), 1), "__REPRO: --matmul 100x1:1x1")
    shapes = [line.split()[-1] for line in outcome.details["failing"]]
    assert shapes == ["100x1:1x1", "10x30:30x20", "2x30:30x47"]
    assert outcome.details["counts"]["failed"] == 3


def test_min_passed(harness):
    harness.passes(replay(harness, sample("some-skipped"), min_passed=9))
    harness.fails(replay(harness, sample("some-skipped"), min_passed=10), "at least 10 cases")


def test_counts_are_read_by_name(harness):
    old = "tests:8 passed:{} skipped:0 mistrusted:0 unimplemented:{} failed:0 listed:0\n"
    harness.passes(replay(harness, old.format(8, 0)))
    harness.fails(replay(harness, old.format(7, 1)), "1 unimplemented")
    harness.fails(replay(harness, old.format(8, 0), args=["--mode=P"]), "--mode=P")


@pytest.mark.parametrize(
    "switched",
    [
        case("gemm", mode="--mode=B "),
        case("gemm", "EXECUTED", "--mode=R "),
        "create: --mode=P --matmul 1x1:1x1\n",
        "Output template: %-time%\n0.004\n",
    ],
)
def test_a_mode_switched_in_a_batch_file(harness, switched):
    harness.fails(
        replay(harness, case("gemm") + switched + "tests:2 passed:2 failed:0\n"), "compares no results"
    )


def test_correctness_with_timing_is_a_correctness_mode(harness):
    text = case("gemm", mode="--mode=CP ") + "perf,cpu,gemm,,--mode=CP --matmul\ntests:1 passed:1 failed:0\n"
    harness.passes(replay(harness, text, args=["--mode=cp"]))


def test_the_implementation_must_have_run_a_passed_case(harness):
    text = (
        case("kdnn:a", "SKIPPED (Skip-impl option hit)")
        + case("kdnn:b", "MISTRUSTED")
        + case("ref:any\nCPU reference oneDNN implementation: kdnn:c\nSKIPPED: oneDNN implementation: kdnn:d")
        + "tests:3 passed:1 skipped:1 mistrusted:1 failed:0\n"
    )
    harness.fails(replay(harness, text, implementation="kdnn"), "the passed cases used: ref:any")
    assert harness.passes(replay(harness, text, implementation="^ref")).details["implementations"] == {
        "ref:any": 1
    }
    harness.fails(replay(harness, sample("ref-only"), implementation="gemm"), "named none")


def test_cases_created_in_parallel_lend_no_credit(harness):
    text = (
        "create: a\ncreate: b\noneDNN implementation: kdnn\noneDNN implementation: ref\n"
        "0:PASSED __REPRO: a\n1:MISTRUSTED __REPRO: b\ntests:2 passed:1 mistrusted:1 failed:0\n"
    )
    harness.fails(replay(harness, text, implementation="kdnn"))


def test_it_runs_verbosely_beside_its_inputs(harness):
    check = replay(harness, "", args=["--matmul", "a b; $(c)"])
    program = '#!/bin/sh\ncat inputs/batch\nprintf "[%s]" "$@"\n'
    write(harness.kit, {"tests/benchdnn": program, "tests/inputs/batch": sample("all-passed")})
    harness.passes(check)
    assert harness.log.read_text().endswith("[-v5][--matmul][a b; $(c)]")


def test_a_program_that_cannot_start(harness):
    check = BenchdnnCheck(benchdnn=Benchdnn(program="tests/benchdnn", args=[]))
    harness.fails(check, "the kit has no program tests/benchdnn")
    write(harness.kit, {"tests/benchdnn": b"\x7fELF\0\0\0"})
    harness.fails(check, "not executable")
    (harness.kit / "tests/benchdnn").chmod(0o755)
    harness.fails(check, "status 126")


def test_the_timeout_covers_the_implementation_expression(harness):
    check = replay(harness, case("a" * 80) + "tests:1 passed:1\n", implementation="(a+)+b")
    harness.fails(replace(check, timeout=1), "timeout of 1 s while matching '(a+)+b'")


def test_an_implementation_is_matched_although_the_log_masks_it(harness):
    check = replay(harness, case("kdnn:gemm") + "tests:1 passed:1\n", implementation="^kdnn:gemm$")
    harness.passes(check, variables={"token": "kdnn"})
    assert "kdnn" not in harness.log.read_text()


def timing(harness, text, status=0, perf=("--matmul", "--stag=ab")):
    check = replay(harness, text, status, perf=list(perf))
    return checks.kind_of(check).timing(check, harness.kit)(harness.context())


def test_perf_gives_a_figure_for_each_problem(harness):
    assert timing(harness, sample("perf")).figures == {
        "64x64:64x64": 107.374,
        "256x256:256x256": 219.551,
        "512x512:512x512": 213.497,
        "geometric mean": pytest.approx((107.374 * 219.551 * 213.497) ** (1 / 3), abs=0.001),
    }


@pytest.mark.parametrize(
    ("name", "problem", "gflops", "figure"),
    [
        ('"bert:qkv*3"', '--matmul --stag=ab 8x8:8x8_n"bert:qkv*3"', 5, {"bert:qkv*3 8x8:8x8": 5}),
        ("mine", "--conv --skip-impl=a,b ic16ih13nmine", 5, {"mine ic16ih13": 5}),
        ("", "--matmul --dt=u8:s8:s32 --stag=ba 8x8:8x8", 5, {"8x8:8x8 --dt=u8:s8:s32 --stag=ba": 5}),
        ("", "--reorder 8x8", 0, {"8x8": 4000}),
    ],
)
def test_the_name_and_unit_of_a_problem(harness, name, problem, gflops, figure):
    line = f"perf,cpu,jit:any,{name},--mode=P {problem},1,1,0.25,{gflops},1,1"
    template, _, *end = sample("perf-wrong-gemm").splitlines()
    outcome = timing(harness, "\n".join([template, line, *end]))
    assert outcome.figures == {**figure, "geometric mean": max(figure.values())}
    assert outcome.details["timed"] == dict.fromkeys(figure, "jit:any")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (sample("perf").replace("0.152832,219.551", "0,0"), "could not time 256x256:256x256"),
        (sample("perf").replace("%-time%", "%0time%"), "template lacks %-time%"),
        (sample("perf").partition("tests:")[0], "did not finish"),
        ("ERROR: no such shape\n", "did not finish (ERROR: no such shape)"),
        (sample("all-passed"), "timed no problem"),
        (sample("unimplemented"), "failing cases"),
    ],
)
def test_a_timing_that_is_not_whole_gives_no_figures(harness, text, problem):
    outcome = timing(harness, text)
    assert (outcome.passed, outcome.figures) == (False, {}) and problem in outcome.summary


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_batch_file_with_a_byte_order_mark(harness, encoding):
    write(harness.kit, {"tests/shapes": "8x8:8x8".encode(encoding)})
    assert "byte order mark" in timing(harness, sample("perf"), perf=["--batch=shapes"]).summary


def test_only_a_kit_that_passed_every_check_is_timed(project):
    program = "#!/bin/sh\ncase $1 in --mode=P) cat perf.txt;; *) cat all-passed.txt;; esac\n"
    files = {"benchdnn": program, "perf.txt": sample("perf"), "all-passed.txt": sample("all-passed")}
    write(project.root / "recipes/demo/tests", files)
    project.recipe("""
        options: {later: {default: "true"}}
        sources: {tests: {path: tests}}
        artifacts: [{copy: tests}]
        verify:
          - {benchdnn: {program: tests/benchdnn, args: --matmul, perf: --matmul}, expect: PASSED}
          - run: $later
    """)
    first, _ = kitbuild.build("demo", project=project.root)["checks"]
    assert (len(first["figures"]), first["details"]["counts"]["passed"]) == (4, 9)
    assert first["summary"].endswith("; 3 problems timed")
    with pytest.raises(kitbuild.KitbuildError) as caught:
        kitbuild.build("demo", project=project.root, options={"later": "false"})
    assert [each["figures"] for each in caught.value.details["checks"]] == [{}, {}]
