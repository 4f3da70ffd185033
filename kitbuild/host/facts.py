"""The processor, memory and package manager of this machine."""

from __future__ import annotations

import math
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import msgspec

from kitbuild.core.files import key_of, nearest_existing

_HISILICON = "0x48"  # Arm's own cores reuse some of these part numbers
_KUNPENG_PARTS = {
    "0xd01": "Kunpeng 920 (TSV110, no SVE)",
    "0xd02": "Kunpeng 920 new model (hip09: 7280Z, 7270Z, 7285F)",
    "0xd03": "Kunpeng (hip10)",
    "0xd45": "Kunpeng (hip10c)",
    "0xd22": "Kunpeng with matrix unit (hip11)",
    "0xd06": "Kunpeng 950 (hip12)",
}

# Linux lists many more flags for x86_64, but a compiler does not use them. On aarch64 it is the reverse.
_X86_INSTRUCTIONS = re.compile(
    r"s?sse|pni|avx|amx|fma|f16c|bmi|abm|adx|popcnt|movbe|v?aes|v?pclmul|sha_ni|gfni|xop"
)
_NOT_ARM_INSTRUCTIONS = ("evtstrm", "cpuid", "ssbs", "dit", "dcpop", "dcpodp", "paca", "pacg", "bti", "ecv")


class Tuning(msgspec.Struct, frozen=True):
    """What `-march=native` and similar flags can learn about a processor."""

    name: str
    flags: list[str]

    @property
    def key(self) -> str:
        return key_of(self.name, self.flags)


class Processor(NamedTuple):
    """A processor as /proc/cpuinfo describes it."""

    name: str
    implementer: str
    part: str
    flags: frozenset[str]


def processor(cpuinfo: Path = Path("/proc/cpuinfo")) -> Processor:
    rows: dict[str, str] = {}
    for line in cpuinfo.read_text(errors="replace").splitlines():
        key, _, value = line.partition(":")
        rows.setdefault(key.strip(), value.strip())
    implementer, part = rows.get("CPU implementer", ""), rows.get("CPU part", "")
    name = rows.get("model name") or f"implementer {implementer}, part {part}"
    if implementer == _HISILICON:
        name = _KUNPENG_PARTS.get(part, f"HiSilicon part {part}")
    return Processor(name, implementer, part, frozenset(rows.get("Features", rows.get("flags", "")).split()))


def tuning() -> Tuning:
    here = processor()
    if here.part:
        return Tuning(here.name, sorted(here.flags.difference(_NOT_ARM_INSTRUCTIONS)))
    return Tuning(here.name, sorted(filter(_X86_INSTRUCTIONS.match, here.flags)))


def jobs() -> int:
    """The number of processors that this process may use: its CPU affinity, limited by the cgroup quota."""
    allowed = len(os.sched_getaffinity(0))
    quota = _cgroup_limit("cpu.max")
    return min(allowed, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else allowed


def memory_gb() -> float:
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([total, *_cgroup_limit("memory.max"), *_cgroup_limit("memory/memory.limit_in_bytes")]) / 2**30


def free_disk_gb(directory: Path) -> float:
    return shutil.disk_usage(nearest_existing(directory.resolve())).free / 2**30


def package_manager() -> str | None:
    """The requirement key, dnf or apt, that names this host's packages."""
    return "apt" if shutil.which("apt-get") else "dnf" if shutil.which("dnf") or shutil.which("yum") else None


def install_command(manager: str, packages: list[str]) -> list[str]:
    return ["apt-get" if manager == "apt" else "dnf", "install", "-y", *packages]


def _cgroup_limit(name: str) -> list[int]:
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # no such controller, or "max"
        return []
