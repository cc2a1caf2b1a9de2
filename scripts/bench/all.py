#!/usr/bin/env python3
"""Runs the benchmarks behind docs/benchmarks.md, and writes each one's tables to build/bench.

A peer takes part where its option is given. fresh.py must have been run.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import common
import vnncomp

FOLDER = common.BUILD / "bench"


@dataclass(frozen=True)
class Benchmark:
    name: str
    command: str
    peers: tuple[str, ...] = ()  # the options that it takes from ours
    alone: bool = False  # it uses every core, or times by the clock what takes microseconds


VERIFIERS = ("nnenum", "nnenum_python", "marabou")
BENCHMARKS = [
    Benchmark("program", "program.py", alone=True),
    Benchmark("vnncomp", "vnncomp.py", alone=True),
    Benchmark("acas", "vnncomp.py --sets acasxu --timeout 10", VERIFIERS[:2], alone=True),
    Benchmark("deep", "deep.py"),
    Benchmark("int8", "search.py mlp mlp3 cnn dscnn speech incomplete tiny"),
    Benchmark("counts", "relaxations.py counts --images 1000"),
    Benchmark("peers", "peers.py --count 4", VERIFIERS),
    Benchmark("fixed-point", "search.py published hard wide solvers"),
    Benchmark("mip", "mip.py"),
    Benchmark("relaxations", "relaxations.py programs speed mixed", ("torch_python",)),
    Benchmark("marabou", "vnncomp.py --sample 15 --timeout 10 --jobs 1", ("marabou",)),
    Benchmark("binary", "binary.py"),
    Benchmark("onnx", "onnx_reading.py"),
    Benchmark("certificates", "certificates.py"),
    Benchmark("equilibrium", "equilibrium.py"),
    Benchmark("regions", "regions.py"),
    Benchmark("optimize", "optimize.py --timeout 5 --count 3"),
    Benchmark("survey", "survey.py"),
    Benchmark("few-inputs", "few_inputs.py --samples 24 --timeout 0.3"),
    Benchmark("evaluate", "evaluate.py --litert"),
    Benchmark("batches", "batches.py"),
    Benchmark("samples", "samples.py"),
]


def run(benchmark: Benchmark, arguments: argparse.Namespace) -> bool:
    script, *words = benchmark.command.split()
    for peer in benchmark.peers:
        if value := getattr(arguments, peer):
            words += ["--" + peer.replace("_", "-"), str(value)]
    start = time.monotonic()
    with (FOLDER / f"{benchmark.name}.md").open("w") as tables:
        command = [sys.executable, str(Path(__file__).with_name(script)), *words]
        passed = subprocess.run(command, stdout=tables, check=False).returncode == 0
    outcome = "done" if passed else "FAILED"
    print(f"{benchmark.name}: {outcome} in {time.monotonic() - start:.0f} s", flush=True)
    return passed


def main() -> None:
    names = [benchmark.name for benchmark in BENCHMARKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    parser.add_argument("--together", type=int, default=1, help="one-core benchmarks run at once")
    parser.add_argument("--torch-python", help="a Python that has auto_LiRPA")
    vnncomp.add_peer_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    chosen = [b for b in BENCHMARKS if b.name in (arguments.names or names)]
    FOLDER.mkdir(exist_ok=True)
    passed = [run(b, arguments) for b in chosen if b.alone]
    with ThreadPoolExecutor(arguments.together) as pool:
        passed += pool.map(lambda b: run(b, arguments), [b for b in chosen if not b.alone])
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
