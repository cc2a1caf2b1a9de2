"""What the benchmark scripts share: paths, running the program, and Markdown tables.

QVERIFY_BUILD names the build folder and QVERIFY_CORPUS the corpus, where they are not `build` in
the checkout and `shared/corpus` beside it.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("QVERIFY_BUILD", ROOT / "build"))
FRESH = BUILD / "fresh"  # what fresh.py makes
FIRST_FAILURE = 3  # lower exit statuses are verdicts
# How the fixed-point corpus is read.
FIXED_POINT: list[object] = ["--integer-inputs", "--range", "0:255", "--ties", "first"]

Record = dict[str, Any]


def existing(path: Path, advice: str) -> Path:
    """The path, or an exit with advice if nothing is there."""
    if not path.exists():
        sys.exit(f"{path} is missing: {advice}")
    return path


def program() -> Path:
    return existing(BUILD / "qverify", "build the project, or set QVERIFY_BUILD")


def library() -> Path:
    return existing(BUILD / ".libs/libqverify.so", "build the project, or set QVERIFY_BUILD")


def corpus(*parts: str) -> Path:
    """A file or folder of the corpus."""
    root = Path(os.environ.get("QVERIFY_CORPUS", ROOT.parent / "shared/corpus"))
    return existing(root.joinpath(*parts), "set QVERIFY_CORPUS to the corpus")


@dataclass(frozen=True)
class Run:
    """One run of a command. CPU time includes its workers; memory is that of the largest."""

    status: int
    output: str
    seconds: float
    cpu_seconds: float
    peak_mib: float

    def records(self, kind: str) -> list[Record]:
        """The JSON Lines of one type."""
        return [r for r in map(json.loads, self.output.splitlines()) if r["type"] == kind]

    @property
    def queries(self) -> list[Record]:
        return self.records("query")

    @property
    def summary(self) -> Record:
        return self.records("summary")[-1]


def measure(command: Sequence[object], first_failure: int = 1) -> Run:
    """Runs any command, and exits with its messages if it fails."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        with subprocess.Popen(words, stdout=output, stderr=messages) as process:
            _, state, usage = os.wait4(process.pid, 0)
            process.returncode = status = os.waitstatus_to_exitcode(state)
        seconds = time.perf_counter() - start
        if not 0 <= status < first_failure:
            messages.seek(0)
            sys.exit(f"{' '.join(words)} ended with status {status}:\n{messages.read()}")
        output.seek(0)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Run(status, output.read(), seconds, cpu_seconds, usage.ru_maxrss / 1024)


def run(*arguments: object) -> Run:
    """Runs qverify. Any verdict is a success."""
    return measure([program(), *arguments], FIRST_FAILURE)


def run_json(*arguments: object) -> Run:
    """Runs qverify for its records."""
    return run(*arguments, "--json", "-")


def hardware() -> str:
    """One line that says what the figures were measured on."""
    facts: dict[str, str] = {}
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        facts.setdefault(key.strip(), value.strip())
    name = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']})"
    flags = facts.get("flags", "").split()
    vectors = ", AVX-512 VNNI" if "avx512_vnni" in flags else ", AVX2" if "avx2" in flags else ""
    return f"{name}, {len(os.sched_getaffinity(0))} cores{vectors}"


def figure(value: float) -> str:
    """Three significant digits, or a whole number where it has more."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table. Floats are shortened with `figure`."""

    def line(cells: Sequence[object]) -> str:
        texts = (figure(c) if isinstance(c, float) else str(c).replace("|", "\\|") for c in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
