"""The user's configuration file: mirrors, shared caches and limits. Nothing in it changes a kit."""

import os
from pathlib import Path
from typing import Literal, Optional

from kitbuild.core.errors import UsageError
from kitbuild.core.files import expand_user
from kitbuild.recipe.model import Count, Part, Seconds, Text

FORMAT = 1


class Config(Part, frozen=True, kw_only=True):
    """The contents of config.yaml."""

    format: int = FORMAT
    mirrors: dict[Text, list[Text]] = {}  # URL prefix -> replacement prefixes
    timeout: Seconds = 30.0  # how long to wait for data from a server
    retries: Count = 3
    unpack_limit_gb: float = 32.0  # for one archive
    caches: list[Text] = []  # shared ones, in the order in which they are searched
    signing_key: str = ""
    allowed_signers: str = ""

    def file(self, name: Literal["signing_key", "allowed_signers"]) -> Optional[Path]:
        written = getattr(self, name)
        return config_path().parent / expand_user(written) if written else None

    def mirror_rules(self) -> list[tuple[str, str]]:
        """(prefix, replacement) in the order to try: the longest prefix first, then as written."""
        prefixes = sorted(self.mirrors, key=len, reverse=True)
        return [(prefix, mirror) for prefix in prefixes for mirror in self.mirrors[prefix]]

    def addresses(self, address: str) -> list[str]:
        """The URLs to try for `address`, in order: its mirrors, then `address` itself."""
        rules = [rule for rule in self.mirror_rules() if address.startswith(rule[0])]
        return list(dict.fromkeys([*(mirror + address[len(prefix) :] for prefix, mirror in rules), address]))


def config_path() -> Path:
    chosen = os.environ.get("KITBUILD_CONFIG")
    if chosen:
        return expand_user(chosen)
    import platformdirs

    try:
        return Path(platformdirs.user_config_dir("kitbuild")) / "config.yaml"
    except RuntimeError:  # the user has no home directory, and so no configuration
        return Path("~/.config/kitbuild/config.yaml")


def load_config() -> Config:
    path = config_path()
    if not os.path.exists(path):
        return Config()
    from kitbuild.recipe.reader import read_typed

    config = read_typed(path, Config)
    if config.format != FORMAT:
        raise UsageError(
            f"{path} has format {config.format}, and this kitbuild reads format {FORMAT}",
            f"Upgrade kitbuild, or write `format: {FORMAT}`.",
        )
    for name in ("timeout", "unpack_limit_gb"):
        if not 0 < getattr(config, name) < 1e6:
            raise UsageError(f"{path}: {name} must be above 0 and below a million", "Correct or remove it.")
    return config
