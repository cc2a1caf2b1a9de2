#!/usr/bin/env python3
"""The VNN-COMP instances of the corpus, from process start to exit, beside nnenum and Marabou.

Every tool gets one process per instance and the same cores. An answer counts as right if it is the
competition's. A time-out counts with its whole time.
"""

import argparse
import csv
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common import corpus, hardware, run_json, table

SETS = ("acasxu", "mnistfc", "maxpool")


@dataclass(frozen=True)
class Instance:
    network: Path
    question: Path
    verdict: str  # sat or unsat


@dataclass(frozen=True)
class Answer:
    verdict: str  # sat, unsat or unknown
    seconds: float


Tool = Callable[[Instance], Answer]


def instances(name: str, sample: int | None, seed: int) -> list[Instance]:
    folder = corpus("vnncomp", name)
    with (folder / "expected.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    if sample is not None and sample < len(rows):
        rows = random.Random(seed).sample(rows, sample)
    return [Instance(folder / r["onnx"], folder / r["vnnlib"], r["verdict"]) for r in rows]


def ask_qverify(limit: float, jobs: int, more: Sequence[str], instance: Instance) -> Answer:
    run = run_json(
        *("verify", instance.network, "--vnnlib", instance.question),
        *("--timeout", limit, "--jobs", jobs, *more),
    )
    words = {"verified": "unsat", "falsified": "sat"}
    return Answer(words.get(run.queries[0]["verdict"], "unknown"), run.seconds)


def run_peer(command: Sequence[object], limit: float, more: dict[str, str]) -> tuple[str, float]:
    """Its output and seconds. At the limit it is ended, with the workers that it started."""
    one_thread_each = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    start = time.perf_counter()
    with subprocess.Popen(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | one_thread_each | more,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired:
            return "", limit
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode != 0:
        print(f"{command[0]} ended with {process.returncode}: {output[-300:]}", file=sys.stderr)
    return output, time.perf_counter() - start


def ask_nnenum(python: Path, source: Path, limit: float, jobs: int, instance: Instance) -> Answer:
    with tempfile.NamedTemporaryFile("r") as result:
        arguments = (instance.network, instance.question, limit, result.name, jobs)
        _, seconds = run_peer(
            [python, "-m", "nnenum.nnenum", *arguments], limit, {"PYTHONPATH": str(source / "src")}
        )
        return Answer({"holds": "unsat", "violated": "sat"}.get(result.read(), "unknown"), seconds)


def ask_marabou(program: Path, limit: float, jobs: int, instance: Instance) -> Answer:
    parallel = ("--snc", "--num-workers", jobs) if jobs > 1 else ()
    output, seconds = run_peer(
        [program, instance.network, instance.question, "--verbosity", 0, *parallel], limit, {}
    )
    verdicts = [line for line in output.splitlines() if line in ("sat", "unsat")]
    return Answer(verdicts[-1] if verdicts else "unknown", seconds)


def add_peer_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nnenum", type=Path, help="a checkout of nnenum")
    parser.add_argument("--nnenum-python", type=Path, default=Path(sys.executable))
    parser.add_argument("--marabou", type=Path, help="the program Marabou, as maraboupy has it")


def chosen_tools(arguments: argparse.Namespace) -> dict[str, Tool]:
    limits = (arguments.timeout, arguments.jobs)
    tools: dict[str, Tool] = {
        "qverify": partial(ask_qverify, *limits, ()),
        "qverify --runtime real": partial(ask_qverify, *limits, ("--runtime", "real")),
    }
    if arguments.checked:
        tools["qverify --trust checked"] = partial(ask_qverify, *limits, ("--trust", "checked"))
    if arguments.nnenum:
        tools["nnenum"] = partial(ask_nnenum, arguments.nnenum_python, arguments.nnenum, *limits)
    if arguments.marabou:
        tools["Marabou"] = partial(ask_marabou, arguments.marabou, *limits)
    return tools


def cpu_seconds() -> float:
    """Of all the processes that have been waited for."""
    times = os.times()
    return times.children_user + times.children_system


def measure_set(name: str, arguments: argparse.Namespace) -> list[list[object]]:
    chosen = instances(name, arguments.sample, arguments.seed)
    rows: list[list[object]] = []
    ours = 0.0
    for label, tool in chosen_tools(arguments).items():
        before = cpu_seconds()
        answers = [tool(instance) for instance in chosen]
        right = sum(a.verdict == i.verdict for a, i in zip(answers, chosen, strict=True))
        unknown = sum(answer.verdict == "unknown" for answer in answers)
        seconds = [answer.seconds for answer in answers]
        ours = ours or sum(seconds)
        counts = (right, len(chosen) - right - unknown, unknown)
        times = (sum(seconds), statistics.median(seconds), max(seconds), sum(seconds) / ours)
        rows.append([name, label, *counts, cpu_seconds() - before, *times])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--sample", type=int, help="this many instances of each set")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--timeout", type=float, default=116)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--checked", action="store_true", help="also run --trust checked")
    add_peer_options(parser)
    arguments = parser.parse_args()
    rows = [row for name in arguments.sets for row in measure_set(name, arguments)]
    print(f"{hardware()}; --jobs {arguments.jobs}, {arguments.timeout:g} s for each instance\n")
    times = ["CPU seconds", "Seconds", "Median", "Slowest", "Ratio of seconds"]
    print(table(["Set", "Tool", "Right", "Wrong", "Unknown", *times], rows))
    if any(row[3] for row in rows if str(row[1]).startswith("qverify")):
        sys.exit("qverify disagrees with the competition")


if __name__ == "__main__":
    main()
