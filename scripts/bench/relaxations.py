#!/usr/bin/env python3
"""The relaxations on the ERAN networks: images proved, and CPU time beside other implementations.

Suites:
  counts    deeppoly and fastc2v, against the paper's counts for 1,000 images
  speed     the same against the NumPy baseline beside the corpus, and auto_LiRPA's CROWN
  programs  what lp and optc2v gain on deeppoly, and their time against the paper's
  mixed     auto on a float model with two of its three layers quantized

The defaults take about two minutes. `counts --images 1000` gives the paper's table.
"""

import argparse
import csv
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from common import Run, corpus, existing, hardware, measure, run_json, table

# The radius, and the paper's counts for DeepPoly and FastC2V.
NETWORKS = {
    "6x100": (0.026, 160, 279),
    "9x100": (0.026, 182, 269),
    "6x200": (0.015, 292, 477),
    "9x200": (0.015, 259, 392),
    "convsmall": (0.12, 162, 274),
}
# The paper's seconds per image for LP and OptC2V.
PAPER_SECONDS = {"6x100": (50.5, 136.7), "convsmall": (23.1, 55.4)}
Rows = Iterator[list[object]]


def model(network: str) -> Path:
    return corpus("float", f"mnist_{network}.onnx")


def verify(network: str, engine: str, images: int, runtime: str = "real") -> Run:
    """Runs one engine, and exits if it proves an image that an attack has broken."""
    result = run_json(
        *(model(network), "--inputs", corpus("data", "mnist_x.npy")),
        *("--labels", corpus("data", "mnist_y.npy"), "--select", f"0:{images}"),
        *("--scale", "1/255", "--range", "0:1", "--eps", NETWORKS[network][0]),
        *("--engine", engine, "--runtime", runtime, "--jobs", 1),
    )
    with corpus("float", f"mnist_{network}_expected.csv").open() as file:
        broken = {int(row["index"]) for row in csv.DictReader(file) if row["attack_broken"] == "1"}
    wrong = [
        q["index"] for q in result.queries if q["verdict"] == "verified" and q["index"] in broken
    ]
    if wrong:
        sys.exit(f"{engine} proves images of {network} that are broken: {wrong}")
    return result


def counts(options: argparse.Namespace) -> Rows:
    yield ["Network", "Engine", "Images", "Proved", "Paper, of 1,000", "ms per image"]
    for network in options.networks:
        for engine, paper in zip(("deeppoly", "fastc2v"), NETWORKS[network][1:], strict=True):
            result = verify(network, engine, options.images, options.runtime)
            milliseconds = 1e3 * result.cpu_seconds / options.images
            yield [network, engine, options.images, result.summary["verified"], paper, milliseconds]


def baseline_seconds(network: str, images: int, rounds: int) -> float:
    """Without the time that it takes to start."""
    script = existing(corpus().parent / "baselines/float_baseline.py", "it lies beside the corpus")
    command = [sys.executable, script, model(network), corpus("data") / "mnist"]
    command += [NETWORKS[network][0], "--fastc2v", rounds, "--first"]
    return measure([*command, images]).cpu_seconds - measure([*command, 0]).cpu_seconds


def crown_seconds(python: str, network: str, images: int) -> float:
    script = Path(__file__).with_name("crown.py")
    data = corpus("data") / "mnist"
    output = measure([python, script, model(network), data, NETWORKS[network][0], images]).output
    return float(output.split()[-1])


def speed(options: argparse.Namespace) -> Rows:
    yield ["Network", "Engine", "Peer", "Images", "ms per image", "Peer's", "Times as fast"]
    for network in options.networks:
        few, many = options.slow_images, options.peer_images
        peers = [("deeppoly", "NumPy", many, baseline_seconds(network, many, 0))]
        if options.torch_python:
            peers += [
                ("deeppoly", "CROWN", many, crown_seconds(options.torch_python, network, many))
            ]
        if network != "convsmall":  # the baseline's FastC2V is for dense layers
            peers += [("fastc2v", "NumPy", few, baseline_seconds(network, few, 1))]
        for engine, peer, images, theirs in peers:
            ours = verify(network, engine, images).cpu_seconds
            times = [1e3 * ours / images, 1e3 * theirs / images, theirs / ours]
            yield [network, engine, peer, images, *times]


def programs(options: argparse.Namespace) -> Rows:
    yield ["Network", "Engine", "Images", "Proved", "By deeppoly", "s per image", "Paper's"]
    images = options.images
    for network in (name for name in options.networks if name in PAPER_SECONDS):
        plain = verify(network, "deeppoly", images, options.runtime).summary["verified"]
        for engine, paper in zip(("lp", "optc2v"), PAPER_SECONDS[network], strict=True):
            result = verify(network, engine, images, options.runtime)
            seconds = result.cpu_seconds / images
            yield [network, engine, images, result.summary["verified"], plain, seconds, paper]


def mixed(options: argparse.Namespace) -> Rows:
    verdicts = ["verified", "falsified", "misclassified", "unknown"]
    yield ["Bits", *map(str.capitalize, verdicts), "CPU seconds"]
    images = corpus("data", "fashion_x.npy")
    result = run_json(
        *(corpus("tflite", "fashion_mlp_float.tflite"), "--bits", "8,4,f", "--calibrate", images),
        *("--inputs", images, "--labels", corpus("data", "fashion_y.npy")),
        *("--select", f"0:{options.images}", "--scale", "1/255", "--range", "0:1real"),
        *("--eps", "1/255real", "--timeout", 10, "--jobs", 1),
    )
    yield ["8,4,f", *(result.summary[verdict] for verdict in verdicts), result.cpu_seconds]


def main() -> None:
    suites = {suite.__name__: suite for suite in (counts, speed, programs, mixed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="all by default")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--peer-images", type=int, default=50, help="for DeepPoly's speed")
    parser.add_argument("--slow-images", type=int, default=3, help="for FastC2V's speed")
    parser.add_argument("--runtime", choices=["real", "onnxruntime"], default="real")
    parser.add_argument(
        "--torch-python", help="a Python that has auto_LiRPA; else CROWN is left out"
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no suite {unknown.pop()}; there are {', '.join(suites)}")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    print(hardware())
    for name in options.suites or suites:
        header, *rows = suites[name](options)
        print(f"\n{table([str(cell) for cell in header], rows)}", flush=True)


if __name__ == "__main__":
    main()
