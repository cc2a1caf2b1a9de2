#!/usr/bin/env python3
"""Runs `auto` on the ERAN float networks, each query on one core, beside PRIMA's published shares.

A proof of an image that the corpus knows to be broken ends the run.
"""

import argparse
import csv
from concurrent.futures import ThreadPoolExecutor

from common import corpus, hardware, run_json, table

# Radius, and the percentage of 1,000 images that PRIMA proves (Müller et al., POPL 2022).
NETWORKS = {
    "mnist_6x100": ("0.026", 51),
    "mnist_9x100": ("0.026", 43),
    "mnist_6x200": ("0.015", 69),
    "mnist_9x200": ("0.015", 62),
    "mnist_convsmall": ("0.12", 60),
    "cifar10_convsmall": ("2/255", 46),
}


def row_of(name: str, arguments: argparse.Namespace) -> list[object]:
    eps, prima = NETWORKS[name]
    data = name.split("_")[0]
    options: list[object] = ["--inputs", corpus("data", f"{data}_x.npy"), "--scale", "1/255"]
    options += ["--labels", corpus("data", f"{data}_y.npy"), "--select", arguments.select]
    options += ["--layout", "hwc"] if data == "cifar10" else []
    options += ["--eps", eps, "--range", "0:1", "--runtime", arguments.runtime]
    options += ["--timeout", arguments.timeout, "--jobs", 1]
    queries = run_json(corpus("float", f"{name}.onnx"), *options).queries
    with corpus("float", f"{name}_expected.csv").open(newline="") as file:
        broken = [row["attack_broken"] in ("1", "True") for row in csv.DictReader(file)]
    proofs = [q for q in queries if q["verdict"] == "verified"]
    if any(broken[q["index"]] for q in proofs):
        raise SystemExit(f"{name}: a broken image was proved")
    verdicts = [q["verdict"] for q in queries]
    refuted = verdicts.count("falsified") + verdicts.count("misclassified")
    quick = sum(q["seconds"] <= 1 for q in proofs)
    seconds = sum(float(q["seconds"]) for q in queries)
    return [name, len(proofs), quick, refuted, verdicts.count("unknown"), seconds, f"{prima}%"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS))
    parser.add_argument("--select", default="0:100")
    parser.add_argument("--timeout", default="10")
    parser.add_argument("--runtime", default="real")
    parser.add_argument("--together", type=int, default=1, help="networks to run at once")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.together) as pool:
        rows = list(pool.map(lambda name: row_of(name, arguments), arguments.networks))
    header = ["network", "verified", "within 1 s", "broken", "open", "total s", "PRIMA"]
    print(hardware(), table(header, rows), sep="\n\n")


if __name__ == "__main__":
    main()
