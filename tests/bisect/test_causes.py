import pytest

from kitbuild.commands.bisect.causes import are_alike, marks_of
from kitbuild.core.errors import BuildError, PatchError, SourceError, VerifyError

UNDECLARED = "/work/src/a.c:10:5: error: 'x' undeclared\n"
LINKER = """/usr/bin/ld: /tmp/cc{}.o:(.text+0x{}): undefined reference to `{}'
collect2: error: ld returned 1 exit status
"""


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        (UNDECLARED, "../a.c:99:1: error: 'x' undeclared; did you mean 'y'?\n", True),
        (UNDECLARED, f"b.c:1:1: error: first\n{UNDECLARED}", True),
        (UNDECLARED, UNDECLARED.replace("'x'", "'x2'"), False),
        (UNDECLARED.replace("'x'", "'a1'"), UNDECLARED.replace("'x'", "'a2'"), False),
        (UNDECLARED, UNDECLARED.replace("a.c", "b.c"), False),
        (UNDECLARED, "no reason\n", False),
        ("no reason\n", "none given\n", True),
        (LINKER.format("Ab", "1f", "f"), LINKER.format("Zq", "2", "f"), True),
        (LINKER.format("Ab", "1f", "f"), LINKER.format("Ab", "1f", "g"), False),
    ],
)
def test_failed_steps(tmp_path, one, other, alike):
    def marks(text):
        (tmp_path / "log").write_text(text)
        return marks_of(
            BuildError("step 'make' exited with status 1", step="make", log=str(tmp_path / "log"))
        )

    assert are_alike(marks(one), marks(other)) == alike


def checks(**statuses):
    results = [
        {"name": name, "passed": False, "details": {"status": each}} for name, each in statuses.items()
    ]
    return VerifyError("", checks=results)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        (checks(a=0), checks(a=1, b=1), True),
        (checks(a=1), checks(b=1), False),
        (checks(a=1), checks(a=139), False),
        (PatchError("hunk 1", patch="a"), PatchError("hunk 2", patch="a"), True),
        (PatchError("hunk 1", patch="a"), PatchError("hunk 1", patch="b"), False),
        (PatchError("", patch="a"), checks(a=1), False),
        (SourceError("it has no commit 0123abcd"), SourceError("it has no commit 4567cdef"), True),
    ],
)
def test_other_failures(one, other, alike):
    assert are_alike(marks_of(one), marks_of(other)) == alike
