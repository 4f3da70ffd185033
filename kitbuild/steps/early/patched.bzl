"""An aspect whose output group `patched` holds the objects of patched files that the targets really need.

The bazel step defines PATCHED: for each patched file's name, its paths in the work directory.
"""

_Needs = provider(fields = {"pairs": "depset of (file, depset of the patched objects that it is made from)"})

def _is_patched(file):
    # A file of a local repository is known only by its path in that repository.
    path = file.short_path.split("/", 2)[2] if file.short_path.startswith("../") else file.short_path
    return any([("/" + each).endswith("/" + path) for each in PATCHED.get(file.basename, [])])

def _stem(file):
    return file.basename.partition(".")[0]

def _own_objects(target, ctx):
    """The objects of the target's patched sources, or all its objects for a header without a source."""
    files = [file for name in ("srcs", "hdrs", "textual_hdrs") for file in getattr(ctx.rule.files, name, [])]
    stems = {_stem(file): None for file in files if _is_patched(file)}
    if not stems:
        return []
    compiles = [action for action in target.actions if action.mnemonic == "CppCompile"]
    objects = [file for action in compiles for file in action.outputs.to_list() if file.extension == "o"]
    if all([stem in [_stem(file) for file in objects] for stem in stems]):
        return [file for file in objects if _stem(file) in stems]
    return objects

def _inherited(ctx):
    values = [getattr(ctx.rule.attr, name) for name in dir(ctx.rule.attr)]
    items = [item for value in values for item in (value if type(value) == "list" else [value])]
    return [item[_Needs].pairs for item in items if type(item) == "Target" and _Needs in item]

def _trace(target, ctx):
    inherited = depset(transitive = _inherited(ctx))
    own = {file: depset([file]) for file in _own_objects(target, ctx)}
    actions = [action for action in target.actions if action.mnemonic not in ("CppCompile", "Middleman")]
    if actions and (own or inherited):
        known = dict(inherited.to_list())
        known.update(own)
        for action in actions:
            needed = [known[file] for file in action.inputs.to_list() if file in known]
            for file in action.outputs.to_list() if needed else []:
                own[file] = depset(transitive = needed)
                known[file] = own[file]
    return [_Needs(pairs = depset(own.items(), transitive = [inherited]))]

_tracer = aspect(implementation = _trace, attr_aspects = ["*"], apply_to_generating_rules = True)

def _select(target, _ctx):
    known, default = dict(target[_Needs].pairs.to_list()), target[DefaultInfo]
    built = default.files.to_list()
    if default.files_to_run.executable and default.default_runfiles:
        built += default.default_runfiles.files.to_list()
    return [OutputGroupInfo(patched = depset(transitive = [known[file] for file in built if file in known]))]

patched = aspect(implementation = _select, requires = [_tracer])
