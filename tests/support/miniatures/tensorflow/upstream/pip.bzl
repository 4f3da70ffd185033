"""Asks the real pip for its settings, isolated on the same condition as in rules_python."""

def _pip_settings(ctx):
    isolated = ctx.os.environ.get("RULES_PYTHON_PIP_ISOLATED", "1") not in ("0", "false")
    print("pip has:", ctx.execute(["python", "-m", "pip", "config", "list"] + ["--isolated"] * int(isolated)).stdout)
    ctx.file("BUILD")
    ctx.file("done.bzl", "DONE = True")

pip_settings = repository_rule(_pip_settings)
