import pytest

from kitbuild.core.errors import RecipeError
from kitbuild.patching import read_series
from tests.support import write

SERIES = "# 说明\n\na.patch\n  sub/乙.patch\t-p0   # why\nmy fix#2.diff -p2\n#off.patch\n"


@pytest.mark.parametrize(
    "series",
    [SERIES, SERIES.rstrip(), "\ufeff" + SERIES.replace("\n", "\r\n"), SERIES.replace("\t", "\u3000")],
)
def test_order_comments_levels_and_subdirectories(tmp_path, series):
    write(tmp_path, {"series": series, "a.patch": "A", "sub/乙.patch": "B", "my fix#2.diff": "C"})
    assert [patch[:5] for patch in read_series(tmp_path, strip=3, fuzz=1, keep_modes=True)] == [
        ("a.patch", b"A", 3, 1, True),
        ("sub/乙.patch", b"B", 0, 1, True),
        ("my fix#2.diff", b"C", 2, 1, True),
    ]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("b.pach", "cannot read 'b.pach'"),
        ("./a.patch", "listed twice, first on line 1"),
        ("b.patch -R", "unknown option '-R'"),
        ("b.patch -px", "unknown option '-px'"),
        ("b.patch -p0 -p1", "second option"),
        ("../b.patch", "not a file in the series' directory"),
        ("/b.patch", "not a file in the series' directory"),
        ("b\0.\0", "not UTF-8"),
    ],
)
def test_errors_name_file_and_line(tmp_path, line, said):
    write(tmp_path, {"series": f"a.patch\n{line}\n", "a.patch": "", "b.patch": ""})
    with pytest.raises(RecipeError) as caught:
        read_series(tmp_path)
    assert caught.value.message.startswith(f"{tmp_path}/series:2: ") and said in caught.value.message
    assert caught.value.hint


def test_a_directory_without_a_series_file(tmp_path):
    with pytest.raises(RecipeError, match="cannot read"):
        read_series(tmp_path)
