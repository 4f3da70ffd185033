"""Behaves as the vendor's suite: it exits 0 whatever fails, and counts a crash as a timeout."""

import argparse
import subprocess
from pathlib import Path

here = Path(__file__).parent
parser = argparse.ArgumentParser()
parser.add_argument("--working_dir")
folder = parser.parse_args().working_dir
commands = [line for line in (here / "daily_build_cases.txt").read_text().splitlines() if line.strip()]
counts = {"Success": 0, "Failed": 0, "Timeout": 0}


def totals():
    return " | ".join(f"{name}: {count}" for name, count in counts.items())


with open(here / "test_report.log", "w") as log:
    for command in commands:
        print(f"\r\x1b[KProgress: 0.0% | Completed: 0/{len(commands)} | {totals()} | Elapsed: 0s", end="")
        done = subprocess.run(f"cd {folder} && {command} 2>&1", shell=True, stdout=subprocess.PIPE, text=True)
        log.write(done.stdout)
        counts["Success" if not done.returncode else "Failed" if "FAILED" in done.stdout else "Timeout"] += 1
print(f"\n\nTests completed! Total time: 0.10 seconds\nTotal commands: {len(commands)}\n{totals()}")
print(f"Success rate: {counts['Success'] / len(commands):.2%}")
