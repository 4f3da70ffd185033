import json

import pytest

from kitbuild.commands.image import ImageOptions, from_kit
from kitbuild.core.errors import UsageError, VerifyError
from kitbuild.core.events import Reporter
from tests.support.images import kit_of, make_wheel, pack

KIT = """
    sources: {{wheel: {{path: {name}-1-py3-none-any.whl}}}}
    build:
      - run: |
          mkdir $OUT/bin $OUT/lib $OUT/tests; touch $OUT/tests/{name}
          echo 'int f(void) {{ return {value}; }}' | $CC -shared -fPIC -xc - -o $OUT/lib/lib{library}.so
          echo 'int f(void); int main(void) {{ return f() != {value}; }}' >a.c
          $CC a.c -L$OUT/lib -l{library} -o $OUT/bin/{name}
    artifacts: [{{copy: "wheel/*.whl"}}]
    verify:
      - run: test -e $OUT/tests/{name}; test "${{FAIL-}}" != {name}; $OUT/bin/{name}
        calls: {{function: f, library: lib{library}, from: kit}}
"""


def kit(project, name, library=None, value=1):
    project.recipe(KIT.format(name=name, library=library or name, value=value), name)
    make_wheel(project.root / f"recipes/{name}/{name}-1-py3-none-any.whl", {f"{name}.py": ""})
    return kit_of(project, name)


def test_kits_with_different_libraries_of_one_name_are_refused(project, tmp_path):
    kits = [kit(project, "one", "common"), kit(project, "two", "common"), kit(project, "three", "common", 2)]
    from_kit(kits[:2], ImageOptions(emit=tmp_path / "context"), Reporter())
    assert sorted(each.name for each in (tmp_path / "context/kits").iterdir()) == ["one", "two"]
    with pytest.raises(UsageError, match=r"differ in the library libcommon\.so"):
        from_kit(kits, ImageOptions(emit=tmp_path / "context"), Reporter())


@pytest.mark.full
def test_an_image_holds_and_checks_every_kit(project, podman, base):
    one, two, tag = kit(project, "one"), kit(project, "two", value=2), "localhost/kitbuild-several:1"
    report = project.run("image", "--kit", one, "--kit", two, "--base", base, "--tag", tag, "--json").json
    assert [each["kit"] for each in report["checks"]] == ["one", "one", "two", "two"]
    labelled = json.loads(podman.inspect(tag)["Labels"]["kitbuild.kits"])
    assert [each["directory"] for each in labelled] == ["/opt/kits/one", "/opt/kits/two"]
    podman.run(
        tag, "sh", "-ec", "one; two; python -c 'import one, two'; cd /opt/kits/two; sha256sum -c SHA256SUMS"
    )
    with pytest.raises(UsageError, match="already holds a kit"):
        pack(one, tag)
    with pytest.raises(VerifyError, match="two: 1 of 2 checks failed"):
        pack([one, two], base, check_args=["--env=FAIL=two"])
