"""The typed model of a nightly file."""

from typing import Annotated, Literal, Optional, Union

from msgspec import Meta, field

from kitbuild.recipe.model import Name, Part, Positive, Seconds, Text

FORMAT = 1

MemorySize = Annotated[str, Meta(pattern=r"^[0-9]+[KMGT]$", description="an amount such as 500M or 64G")]
TimeOfDay = Annotated[
    str, Meta(pattern=r"^([01]?[0-9]|2[0-3]):[0-5][0-9]$", description="a time of day such as 02:30")
]
# A bare number is rejected: Slurm would read it as minutes, and a recipe as seconds.
SlurmTime = Annotated[
    str,
    Meta(
        pattern=r"^([1-9][0-9]{0,5}[smhd]|([0-9]+-)?[0-9]+:[0-9]{2}:[0-9]{2})$",
        description="a time such as 90m, 6h, 2d or 06:00:00",
    ),
]
WebhookKind = Literal["generic", "feishu", "dingtalk", "wecom", "slack"]


class Slurm(Part, frozen=True, kw_only=True):
    """The Slurm job settings. An unset key uses the top-level `slurm`, then the cluster's default."""

    partition: Optional[Text] = None
    account: Optional[Text] = None
    cpus: Optional[Positive] = None
    memory: Optional[MemorySize] = None
    time: Optional[SlurmTime] = None
    wait: Optional[Seconds] = None  # the longest time in the queue
    args: Optional[list[Text]] = None  # extra arguments for sbatch


class ImageEntry(Part, frozen=True, kw_only=True):
    """The container image to build from a kit."""

    kind = "tag"
    shorthand = True

    tag: Text
    base: Optional[Text] = None
    push: bool = False
    tls_verify: bool = True
    rpms: Optional[Text] = None
    engine: Optional[Text] = None
    pull: Literal["always", "missing", "never"] = "always"  # the base
    check_args: list[Text] = []


class Bisect(Part, frozen=True, kw_only=True):
    """The settings of the search for the commit or patch that broke a build or made it slower."""

    time_limit: Seconds = 7200.0


class BuildEntry(Part, frozen=True, kw_only=True):
    """One entry of `builds`. With `matrix`, it expands into several builds."""

    kind = "recipe"
    shorthand = True

    recipe: Text
    name: Optional[Name] = None
    options: dict[str, str] = {}
    matrix: dict[str, list[str]] = {}
    exclude: list[dict[str, list[str]]] = []
    track: dict[str, Text] = {}
    sources: dict[str, Text] = {}
    target: Optional[Text] = None
    waive: list[Text] = []
    jobs: Optional[Positive] = None
    sandbox: bool = False
    image: Optional[ImageEntry] = None
    baseline: Optional[Text] = None  # a kit; by default, one of the build's own is pinned
    bisect: Union[bool, Bisect, None] = None  # by default, the top-level `bisect`
    slurm: Slurm = Slurm()


class Keep(Part, frozen=True, kw_only=True):
    """How many kits per build, and how many nightly runs, to keep."""

    kind = "kits"
    shorthand = True

    kits: Positive = 3
    nights: Positive = 30


class Speed(Part, frozen=True, kw_only=True):
    """The settings for detecting speed regressions."""

    threshold_percent: float = 10.0
    time_limit: Seconds = 600.0  # for each comparison
    fail: bool = False  # a slowdown changes the exit code


class Webhook(Part, frozen=True, kw_only=True):
    """The URL to notify when a build breaks, slows down or recovers."""

    kind = "url"
    shorthand = True

    # Plain `str`, because the reader's validation errors would quote the secret value.
    url: str = ""
    env: str = ""  # the environment variable that contains the URL
    secret_env: str = ""  # the environment variable that contains the signing secret
    link: str = ""  # where index.html is published
    # The key is `kind`, which is taken as an attribute. Without it, the URL decides.
    service: Optional[WebhookKind] = field(default=None, name="kind")

    @property
    def variables(self) -> list[str]:
        return [name for name in (self.env, self.secret_env) if name]


class Schedule(Part, frozen=True, kw_only=True):
    """The settings for the schedule that --emit writes."""

    kind = "at"
    shorthand = True

    at: TimeOfDay = "02:00"
    runner: list[Name] = []
    install: str = ""  # what pip installs on a runner that has no kitbuild
    server: Literal["github", "enterprise", "gitea"] = "github"  # what runs the GitHub Actions workflow
    stage: Optional[Text] = None  # of the GitLab job


class Nightly(Part, frozen=True, kw_only=True):
    """A nightly file."""

    format: int
    name: str = ""
    builds: list[BuildEntry]
    keep: Keep = Keep()
    speed: Speed = Speed()
    bisect: Union[bool, Bisect] = False
    push: bool = False  # each good kit, to the shared cache
    webhook: Optional[Webhook] = None
    schedule: Schedule = Schedule()
    slurm: Slurm = Slurm()
