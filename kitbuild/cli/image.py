"""The arguments and output of `kitbuild image`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import AsJson, Directory, Jobs, Options, Refs, Sources, Target, Waive
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user
from kitbuild.core.report import Report, duration

app = typer.Typer()


@app.command()
def image(
    context: typer.Context,
    recipe: Annotated[
        Optional[str],
        typer.Argument(metavar="[RECIPE]", help="A recipe's name or path; optional with --kit."),
    ] = None,
    emit: Annotated[
        Optional[Path],
        typer.Option("--emit", metavar="DIR", help="Write the build context; needs no container engine."),
    ] = None,
    tag: Annotated[
        Optional[str],
        typer.Option("--tag", "-t", metavar="TAG", help="Build and check the image, then tag it."),
    ] = None,
    kit: Annotated[
        Optional[list[Path]],
        typer.Option(
            "--kit", metavar="DIR", help="Use this existing kit, and compile nothing. Repeat it for several."
        ),
    ] = None,
    oci: Annotated[
        Optional[Path], typer.Option("--oci", metavar="FILE", help="Export an OCI archive.")
    ] = None,
    push: Annotated[bool, typer.Option("--push", help="Push TAG to the registry that it names.")] = False,
    base: Annotated[Optional[str], typer.Option("--base", metavar="IMAGE", help="The base image.")] = None,
    rpms: Annotated[
        Optional[Path], typer.Option("--rpms", metavar="DIR", help="A directory of the vendor's RPM files.")
    ] = None,
    options: Options = None,
    sources: Sources = None,
    refs: Refs = None,
    use: common.Use = None,
    patches: common.Patches = None,
    env: common.Env = None,
    target: Target = None,
    waive: Waive = None,
    jobs: Jobs = None,
    locked: Annotated[bool, typer.Option("--locked", help="Require a pin for every source.")] = False,
    engine: Annotated[
        Optional[str],
        typer.Option("--engine", metavar="NAME", help="podman or docker; default: the first that works."),
    ] = None,
    pull: Annotated[
        str,
        typer.Option("--pull", metavar="WHEN", help="When to pull the base image: missing, always or never."),
    ] = "missing",
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Use no cached image layers and no shared cache.")
    ] = False,
    tls_verify: Annotated[
        bool, typer.Option("--tls-verify/--no-tls-verify", help="Verify the TLS certificates of registries.")
    ] = True,
    check_args: Annotated[
        Optional[list[str]],
        typer.Option(
            "--check-arg", metavar="ARG", help="A container engine flag for the checks, such as a device."
        ),
    ] = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Build a container image of a recipe or a kit, and run the kit's checks in it."""
    from kitbuild.commands.image import ImageOptions, from_kit, from_recipe

    if not recipe and not kit:
        raise UsageError("no recipe or kit was given", "Name a recipe, or a kit with --kit DIR.")
    more = {"target": target, "waive": waive, "jobs": jobs, "locked": locked}
    request = common.request_of(
        context, recipe or "", options, sources, refs, directory, patches, env, use, **more
    )
    image_options = ImageOptions(
        tag=tag,
        base=base,
        rpms=rpms and expand_user(rpms),
        emit=emit and expand_user(emit),
        oci=oci and expand_user(oci),
        push=push,
        tls_verify=tls_verify,
        engine=engine,
        pull=pull,
        cache=not no_cache,
        check_args=check_args or (),
    )

    def work(reporter: Reporter) -> Report:
        return (
            from_kit(kit, image_options, reporter, request)
            if kit
            else from_recipe(request, image_options, reporter)
        )

    common.report(as_json, work, _show)


def _show(report: Report) -> None:
    rows = [("base", f"{report['base']} ({report['arch']})")]
    if report["context"]:
        rows.append(("context", reports.short_path(report["context"])))
    if "id" not in report:
        reports.table(rows)
        print(f"{report['recipe']}: the commands that build it are at the top of its Containerfile")
        return
    rows += [(name, report[name]) for name in ("tag", "id", "digest", "key") if report[name]]
    rows += [
        ("kit", f"{each['directory']} ({each['key'][:12]})") for each in report["kits"] if report["kits"][1:]
    ]
    rows += [("downloaded", ", ".join(report["downloaded"]))] if report.get("downloaded") else []
    rows.append(("size", reports.size(report["bytes"])))
    if report["oci"]:
        rows.append(("archive", reports.short_path(report["oci"])))
    reports.table(rows)
    done = "built and pushed" if report["pushed"] else "built"
    print(
        f"{report['recipe']}: image {done} in {duration(report['seconds'])}; "
        f"{len(report['checks'])} checks passed in it"
    )
