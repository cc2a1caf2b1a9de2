#!/usr/bin/env python3
"""Injects soundness faults one at a time, and checks that the test suite catches each.

It works on a copy of the tree in build-faults/, configured like build/. The exit status is 1 if a
fault survives, and 2 if one no longer applies, does not compile, or the tests fail without it.
"""

import argparse
import contextlib
import fnmatch
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "build-faults"
TABLE = Path(__file__).with_name("faults.toml")
WHOLE_SUITE = "*"


@dataclass
class Fault:
    name: str
    file: str
    old: str
    new: str
    suites: list[str]  # the likeliest to catch it

    def pattern(self) -> re.Pattern[str]:
        """Matches the old text however its lines are broken."""
        return re.compile(r"\s+".join(map(re.escape, self.old.split())))


def stop(message: str) -> NoReturn:
    print(f"inject.py: {message}", file=sys.stderr)
    sys.exit(2)


def check_applies(faults: list[Fault]) -> None:
    stale = []
    for fault in faults:
        path = ROOT / fault.file
        count = len(fault.pattern().findall(path.read_text())) if path.exists() else 0
        if count != 1:
            stale.append(f"\n  {fault.name}: its text occurs {count} times in {fault.file}")
    if stale:
        stop(f"update {TABLE.name}:" + "".join(stale))


def run(command: list[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        stop(f"{shlex.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout


def copy_tree() -> None:
    """Copies only what differs, so that a second run builds little."""
    for name in run(["git", "ls-files", "-zco", "--exclude-standard"], ROOT).split("\0"):
        source, target = ROOT / name, COPY / name
        if source.is_file() and not (
            target.exists() and target.read_bytes() == source.read_bytes()
        ):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)


def configure() -> None:
    if (COPY / "build/Makefile").exists():
        return
    status = ROOT / "build/config.status"
    options = shlex.split(run([str(status), "--config"], ROOT)) if status.exists() else []
    run(["scripts/build", "build", *options], COPY)


def build(jobs: int) -> None:
    run(["make", "-s", f"-j{jobs}", "tests/unit"], COPY / "build")


def first_failure(suite: str, jobs: int, seconds: float) -> str | None:
    """The first test of a suite that fails. A hang stops the script: it is no catch."""
    command = ["tests/unit", "--fail-fast", f"-j{jobs}", "--filter", f"{suite}/*"]
    with subprocess.Popen(
        command, cwd=COPY / "build", stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as tests:
        try:
            output = tests.communicate(timeout=seconds)[1]
        except subprocess.TimeoutExpired:
            stop(f"the tests {suite}/* took over {seconds:g} s")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(tests.pid, signal.SIGKILL)
    if "Tested: 0 " in output:
        stop(f"there is no suite '{suite}'")
    failed = re.search(r"\[FAIL\] (\w+)::(\w+)", output)
    if tests.returncode and not failed:
        stop(f"the tests {suite}/* ended oddly:\n{output[-2000:]}")
    return f"{failed[1]}/{failed[2]}" if failed else None


def check_passes(suites: set[str], options: argparse.Namespace) -> None:
    build(options.jobs)
    for suite in sorted(suites):
        if failure := first_failure(suite, options.jobs, options.timeout):
            stop(f"{failure} fails without any fault")


def catcher(fault: Fault, suites: list[str], options: argparse.Namespace) -> str | None:
    path = COPY / fault.file
    original = path.read_text()
    path.write_text(fault.pattern().sub(lambda _: fault.new, original))
    try:
        build(options.jobs)
        failures = (first_failure(suite, options.jobs, options.timeout) for suite in suites)
        return next(filter(None, failures), None)
    finally:
        path.write_text(original)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="only faults whose name or file matches")
    parser.add_argument("--check", action="store_true", help="only check that each still applies")
    parser.add_argument("--quick", action="store_true", help="never fall back on the whole suite")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=900, help="seconds for one run of tests")
    options = parser.parse_args()
    faults = [
        fault
        for fault in (Fault(**row) for row in tomllib.loads(TABLE.read_text())["fault"])
        for text in [f"{fault.file} {fault.name}"]
        if any(fnmatch.fnmatch(text, f"*{pattern}*") for pattern in options.patterns or [""])
    ]
    if not faults:
        stop("no fault matches")
    check_applies(faults)
    if options.check:
        return 0
    copy_tree()
    configure()
    check_passes({suite for fault in faults for suite in fault.suites}, options)
    print("| File | Fault | Caught by |\n|---|---|---|")
    caught = 0
    for fault in faults:
        test = catcher(fault, fault.suites, options)
        if not test and not options.quick:
            check_passes({WHOLE_SUITE}, options)
            test = catcher(fault, [WHOLE_SUITE], options)
        caught += test is not None
        file = fault.file.removeprefix("src/")
        print(f"| `{file}` | {fault.name} | {f'`{test}`' if test else 'SURVIVES'} |", flush=True)
    print(f"\n{caught} of {len(faults)} faults were caught.")
    return int(caught < len(faults))


if __name__ == "__main__":
    sys.exit(main())
