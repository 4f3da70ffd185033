import pytest

from kitbuild.commands.nightly import matrix, sbatch_flags
from kitbuild.commands.nightly.model import Slurm
from kitbuild.commands.nightly.slurm_commands import SlurmError
from kitbuild.core.errors import UsageError
from tests.support import ROOT


def test_a_matrix_spreads_into_named_builds(harness):
    harness.project.recipe("options: {python: 3.9, static: off, note: x}\nbuild: [{run: 'true'}]", "other")
    harness.configure("""
        builds:
          - recipe: other
            options: {note: /a b}
            name: 夜间
            matrix: {python: [3.9, 3.10], static: [on, off]}
            exclude: {python: 3.9, static: on}
          - demo
          - {recipe: recipes/demo/recipe.yaml, options: {flavour: sour}, target: aarch64}
    """)
    variants = harness.load().variants
    assert [each.name for each in variants] == [
        "夜间-python-3.9-static-off",
        "夜间-python-3.10-static-on",
        "夜间-python-3.10-static-off",
        "demo",
        "demo-flavour-sour-aarch64",
    ]
    assert variants[1].options == {"note": "/a b", "python": "3.10", "static": "on"}


def test_paths_start_at_the_file(harness):
    harness.project.recipe("options: {lib: {default: x, path: true}}\nsources: {app: {path: .}}", "other")
    harness.file = harness.project.root / "ci" / "n.yaml"
    text = "format: 1\nbuilds: [{recipe: other, options: {lib: lib}, sources: {app: src}}]"
    harness.project.write({"ci/n.yaml": text, "ci/src/a": ""})
    (variant,) = harness.load().variants
    assert variant.options == {"lib": str(harness.file.parent / "lib")}
    assert variant.sources == {"app": str(harness.file.parent / "src")}


def test_a_windows_file_reads_the_same(harness):
    clean = harness.load().variants
    harness.file.write_bytes(
        b"\xef\xbb\xbf" + f"# 每晚\n{harness.file.read_text()}".replace("\n", "\r\n").encode()
    )
    assert harness.load().variants == clean


def test_a_build_overrides_the_files_slurm(harness):
    harness.configure("""
        slurm: {partition: arm, cpus: 8, time: 2h, args: [--exclusive]}
        builds: [{recipe: demo, slurm: {cpus: 64, memory: 128G}}]
    """)
    assert sbatch_flags.for_job(harness.load().variants[0].slurm, "a", ROOT, pytest.fail)[4:9] == [
        "--partition=arm",
        "--cpus-per-task=64",
        "--mem=128G",
        "--time=120",
        "--exclusive",
    ]


@pytest.mark.parametrize(
    ("args", "kept", "ignored"),
    [
        ("--requeue --wait-all-nodes=1 -wnode -A a", "--requeue --wait-all-nodes=1 -wnode -A a", ""),
        ("--job-name=a --job b -Jc -J d --nice", "--nice", "--job-name " * 4),
        ("-HWo log -Q -D /a -M b", "-H -M b", "--wait --output --quiet --chdir"),
    ],
)
def test_sbatch_flags_are_known_in_every_spelling(args, kept, ignored):
    warnings = []
    flags = sbatch_flags.for_job(Slurm(args=args.split()), "a", ROOT, warnings.append)
    assert flags[4 : flags.index("--parsable")] == kept.split()
    assert [each.split()[0] for each in warnings] == ignored.split()


@pytest.mark.parametrize("args", ["--array=1-2", "--arr 1", "-va1", "--wrap true", "--test-only", "-V"])
def test_sbatch_flags_that_would_not_give_one_job_are_refused(args):
    with pytest.raises(SlurmError, match="cannot be used"):
        sbatch_flags.for_job(Slurm(args=args.split()), "a", ROOT, pytest.fail)


@pytest.mark.parametrize(
    ("body", "line", "said"),
    [
        ("builds: []", 1, "needs 'builds'"),
        ("builds:\n  - demo\n  - recipe: dmeo", 4, "Did you mean 'demo'"),
        ("builds: [{recipe: demo, matirx: {}}]", 2, "Did you mean 'matrix'"),
        ("builds: [{recipe: demo, matrix: {flavor: [plain]}}]", 2, "Did you mean 'flavour'"),
        ("builds: [{recipe: demo, matrix: {flavour: [plain, swet]}}]", 2, "Did you mean 'sweet'"),
        ("builds: [{recipe: demo, matrix: {flavour: []}}]", 2, "no values"),
        ("builds: [{recipe: demo, matrix: {flavour: sour}, options: {flavour: sour}}]", 2, "both"),
        ("builds: [{recipe: demo, matrix: {flavour: sour}, exclude: {flavour: sour}}]", 2, "no build"),
        ("builds: [{recipe: demo, matrix: {flavour: sour}, exclude: {flavour: sou}}]", 2, "mean 'sour'"),
        ("builds: [{recipe: demo, track: {ap: main}}]", 2, "track: recipe demo has no source 'ap'"),
        ("builds: [{recipe: demo, track: {app: a..b}}]", 2, "not a valid git ref"),
        ("builds: [{recipe: demo, track: {app: main}, sources: {app: patches}}]", 2, "Only a git source"),
        ("builds: [{recipe: demo, waive: ach}]", 2, "Did you mean 'arch'"),
        ("builds: [{recipe: demo, target: z80}]", 2, "unknown target"),
        ("builds: [{recipe: demo, name: ../x}]", 2, "expected a name"),
        ("builds:\n  - demo\n  - {recipe: demo, track: {app: main}}", 4, "defined on line 3"),
        ("builds: [{recipe: demo, image: 'a:${day}'}]", 2, "${date}"),
        ("builds: [{recipe: demo, image: 'a:1', matrix: {flavour: [plain, sour]}}]", 2, "Put ${build}"),
        ("builds: [{recipe: demo, image: {tag: 'a:1', push: true}}]", 2, "names no registry"),
        ("builds: [demo]\nkeep: {kits: 0}", 3, "at least 1"),
        ("builds: [demo]\nspeed: {threshold_percent: 100}", 3, "between 0 and 100"),
        ("builds: [demo]\nslurm: {time: 90}", 3, "such as 90m"),
        ("builds: [demo]\nslurm: {memory: 64}", 3, "such as 500M"),
        ("builds: [demo]\nschedule: {at: 25:00}", 3, "time of day"),
        ("builds: [demo]\nwebhook: {link: x}", 3, "either `url` or `env`"),
        ("builds: [demo]\nwebhook: file:///s3cret", 3, "not an http"),
        ("builds: [demo]\nwebhook: {env: 'http://localhost/s3cret'}", 3, "name of a variable"),
        ("builds: [demo]\nwebhook: {env: A, secret_env: s3cret+/=}", 3, "secret_env is not the name"),
        ("builds: [demo]\nwebhook: {env: A, secret_env: A}", 3, "the same variable"),
        ("builds: [demo]\nwebhook: {env: A, kind: fieshu}", 3, "Did you mean 'feishu'"),
        ("builds: [demo]\nwebhook: {env: A, kind: wecom, secret_env: B}", 3, "feishu or dingtalk"),
        ("builds: [demo]\nwebhook: {url: 'http://localhost/s3cret', secret_env: B}", 3, "Set `kind`"),
    ],
)
def test_a_mistake_names_its_line(harness, body, line, said):
    harness.configure(body)
    with pytest.raises(UsageError) as caught:
        harness.load()
    error = caught.value
    assert error.message.startswith(f"{harness.file}:{line}: ")
    assert said in f"{error.message} {error.hint}"
    assert error.hint
    assert "s3cret" not in error.message


def test_a_later_format_is_refused_before_its_keys(harness):
    harness.file.write_text("format: 2\nnovelty: 1\n")
    with pytest.raises(UsageError, match="format 1"):
        harness.load()


@pytest.mark.parametrize(("name", "count"), [("nightly.yaml", 2), ("nightly-kunpeng.yaml", 5)])
def test_the_examples_fit_the_shipped_recipes(tmp_path, name, count):
    from kitbuild.engine.job import Job

    variants = matrix.load(ROOT / "examples" / name, tmp_path).variants
    assert len(variants) == count
    for variant in variants:
        assert set(variant.track) <= set(Job.resolve(variant.request()).plan.recipe.sources)
