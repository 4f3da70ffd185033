"""Commands that list, show, lint and create recipes."""

import json
from typing import Annotated, Optional

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import AsJson, Directory, Options, RecipeName, Target
from kitbuild.core.report import Report

app = typer.Typer()


@app.command("list")
def list_recipes(context: typer.Context, as_json: AsJson = False, directory: Directory = None) -> None:
    """List the project's recipes and the shipped ones."""
    from kitbuild.commands import recipes

    common.report(as_json, lambda _: recipes.listing(common.project_of(context, directory)), reports.recipes)


@app.command()
def show(
    context: typer.Context,
    recipe: RecipeName,
    options: Options = None,
    target: Target = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Show a recipe's options, and the build plan that results from them."""
    from kitbuild.commands import recipes

    request = common.request_of(context, recipe, options, directory=directory, target=target)
    common.report(as_json, lambda reporter: recipes.show(request, reporter), reports.recipe)


@app.command()
def lint(
    context: typer.Context,
    names: Annotated[
        Optional[list[str]],
        typer.Argument(
            metavar="[RECIPE]...", help="Default: the project's recipes, or else the shipped ones."
        ),
    ] = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Check recipes with each choice of their options, without building."""
    from kitbuild.commands import recipes

    project = common.project_of(context, directory)
    common.report(as_json, lambda _: recipes.lint_all(names or (), project), reports.lint)


@app.command()
def schema(as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print the JSON Schema of recipes, for editors."""
    from kitbuild.recipe import schema as schemas
    from kitbuild.recipe.model import Recipe

    print(json.dumps(schemas.schema(Recipe), indent=2))


@app.command()
def new(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new recipe's name.")],
    template: Annotated[
        Optional[str], typer.Option("--from", metavar="RECIPE", help="Start from a copy of this recipe.")
    ] = None,
    extends: Annotated[
        Optional[str], typer.Option("--extends", metavar="RECIPE", help="Extend this recipe; copy nothing.")
    ] = None,
    source: Annotated[
        Optional[str],
        typer.Option("--from-source", metavar="PATH", help="Write a recipe for this directory or archive."),
    ] = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Create recipes/NAME with a small working recipe."""
    from kitbuild.commands.new import new

    def show(made: Report) -> None:
        print(f"wrote {made['file']}\nBuild it with: kitbuild build {name}")
        if template:
            print(f"A copy gets no later fixes of {template}. To get them, use --extends instead of --from.")

    project = common.project_of(context, directory)
    common.report(as_json, lambda _: new(name, project, template, extends, source), show)
