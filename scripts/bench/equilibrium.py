#!/usr/bin/env python3
"""Runs the engines on the equilibrium models of the corpus, beside its NumPy baseline.

Every verdict is compared with what the corpus knows, and a contradiction ends the run.
"""

import argparse
import csv
import json
import os
import sys
from collections import Counter

from common import Run, corpus, figure, hardware, measure, run_json, table

# Proofs among the first 100 images and seconds for each, from Mueller et al. (PLDI 2023).
CRAFT = {("fcx87", 0.01): (99, 1.4), ("fcx87", 0.05): (30, 15.75), ("fcx87", 0.1): (0, 9.75)}
OPPOSITE = {"robust": ("falsified", "misclassified"), "violated": ("verified",), "unknown": ()}


def known(network: str) -> dict[float, dict[int, str]]:
    verdicts: dict[float, dict[int, str]] = {}
    with corpus("mondeq", network, "expected.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            verdicts.setdefault(float(row["eps"]), {})[int(row["index"])] = row["verdict"]
    return verdicts


def verify(network: str, eps: float, count: int, *more: object) -> Run:
    meta = json.loads(corpus("mondeq", network, "meta.json").read_text())
    run = run_json(
        corpus("mondeq", network, "model.npz"),
        *("--inputs", corpus("data", "mnist_x.npy"), "--labels", corpus("data", "mnist_y.npy")),
        *("--scale", "1/255", "--mean", meta["mean"], "--std", meta["std"], "--range", "0:1"),
        *("--select", f"0:{count}", "--eps", eps, "--jobs", 1, *more),
    )
    expected = known(network)[eps]
    for query in run.queries:
        if query["verdict"] in OPPOSITE[expected[query["index"]]]:
            sys.exit(f"{network}, eps {eps}: the corpus contradicts {query}")
    return run


def baseline(network: str, eps: float, count: int) -> tuple[int, float]:
    """Its proofs, and its CPU seconds less those of starting."""
    script = corpus().parent / "baselines/mondeq_baseline.py"
    command = [sys.executable, script, corpus("mondeq", network), corpus("data") / "mnist", eps]
    run = measure([*command, "--first", count])
    margins = [float(row["linear_margin"]) for row in csv.DictReader(run.output.splitlines())]
    start = measure([*command, "--first", 0]).cpu_seconds
    return sum(margin > 0 for margin in margins), run.cpu_seconds - start


def compare(network: str, eps: float, options: argparse.Namespace) -> list[list[object]]:
    count = options.images
    proved, seconds = baseline(network, eps, count)
    rows: list[list[object]] = [["NumPy", proved, "", "", 1000 * seconds / count, "", 1.0]]
    if (network, eps) in CRAFT and count == 100:
        proved, each = CRAFT[network, eps]
        rows.append(["CRAFT, as published", proved, "", "", 1000 * each, "", ""])
    for engine in options.engines.split(","):
        run = verify(network, eps, count, "--engine", engine, "--timeout", options.timeout)
        tally = Counter(query["verdict"] for query in run.queries)
        rows.append(
            [
                f"`{engine}`",
                tally["verified"],
                tally["falsified"] + tally["misclassified"],
                tally["unknown"],
                1000 * run.cpu_seconds / count,
                figure(1000 * max(query["seconds"] for query in run.queries)),
                seconds / run.cpu_seconds,
            ]
        )
    return [[*(("", "") if k else (f"`{network}`", str(eps))), *row] for k, row in enumerate(rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["fcx87", "fcx40", "fcx100"])
    parser.add_argument("--eps", type=float, nargs="+", help="by default, all that the corpus has")
    parser.add_argument(
        "--engines", default="craft,linear,branch,auto", help="each is run on its own"
    )
    parser.add_argument("--images", type=int, default=100, choices=range(1, 101), metavar="N")
    parser.add_argument("--timeout", type=float, default=10)
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    rows = [
        row
        for network in options.networks
        for eps in known(network)
        if not options.eps or eps in options.eps
        for row in compare(network, eps, options)
    ]
    header = ["Network", "eps", "Method", "Proved", "Broken", "Open"]
    print(hardware(), end="\n\n")
    print(table([*header, "CPU ms an image", "Slowest, ms", "Speed against NumPy"], rows))


if __name__ == "__main__":
    main()
