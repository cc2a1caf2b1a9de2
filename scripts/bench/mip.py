"""Measures --engine mip on the fixed-point corpus, beside a plain big-M program on CBC.

usage: mip.py [solve] [root] [--slack S]

solve  the queries of fixedpoint/expected.csv that intervals leave open, 5 CPU seconds each
root   what root cuts add to the bound on the margin to the runner-up class

qverify's time limit is on the clock. On a busy machine give it S times as long with --slack: a
verdict still counts only if it took at most 5 CPU seconds.
"""

import argparse
import csv
import json
import statistics
import sys
from pathlib import Path

import numpy as np
from common import FIXED_POINT, Run, corpus, hardware, measure, run_json, table

LIMIT = 5.0
DECIDED = ("verified", "falsified")
BASELINE_VERDICTS = {"robust": "verified", "nonrobust": "falsified"}


class Network:
    def __init__(self, name: str) -> None:
        self.folder = corpus("fixedpoint", name)
        self.meta = json.loads((self.folder / "meta.json").read_text())
        self.samples: Path = self.folder / self.meta["samples"]

    def row(self, image: int) -> int:
        return int(np.flatnonzero(np.load(self.samples / "index.npy") == image)[0])

    def ask(self, image: int, eps: object, *options: object) -> Run:
        return run_json(
            self.folder / "model.onnx",
            *("--inputs", self.samples / "x.npy", "--labels", self.samples / "label.npy"),
            *("--select", self.row(image), "--eps", eps, "--jobs", 1, *FIXED_POINT, *options),
        )

    def contest(self, image: int) -> tuple[int, int]:
        """The label, and the other class with the largest last sum."""
        values = np.load(self.samples / "x.npy")[self.row(image)].astype(np.int64).ravel()
        for layer in self.meta["layers"]:
            sums = np.load(self.folder / layer["weights"]) @ values
            sums += np.load(self.folder / layer["bias"])
            values = np.clip((sums + (1 << layer["shift"] - 1)) >> layer["shift"], *layer["clamp"])
        label = int(np.load(self.samples / "label.npy")[self.row(image)])
        return label, next(int(j) for j in np.argsort(-sums, kind="stable") if j != label)


def baseline(network: Network, image: int, eps: str, solver: str) -> tuple[str, str, float]:
    """Its verdict, what decided, and the CPU seconds after Python had started."""
    script = corpus().parent / "baselines/ilp_baseline.py"
    command = [sys.executable, script, network.folder, image, eps, "--solver", solver]
    *_, verdict, who, seconds = measure([*command, "--limit", LIMIT]).output.strip().split(",")
    return BASELINE_VERDICTS.get(verdict, verdict), who, float(seconds)


def solve(slack: float) -> None:
    rows: list[list[object]] = []
    pairs: list[tuple[float, float]] = []
    counts = [0, 0]
    with corpus("fixedpoint", "expected.csv").open() as file:
        queries = list(csv.DictReader(file))
    for query in queries:
        network, image, eps = Network(query["model"]), int(query["index"]), query["eps"]
        theirs, who, their_seconds = baseline(network, image, eps, "cbc")
        if who != "cbc":
            continue
        run = network.ask(image, eps, "--engine", "mip", "--timeout", LIMIT * slack)
        ours = run.queries[0]["verdict"] if run.cpu_seconds <= LIMIT else "unknown"
        if len({ours, theirs, query["verdict"]} & set(DECIDED)) > 1:
            sys.exit(f"the verdicts on {query} disagree: {ours} here, {theirs} in the baseline")
        counts = [counts[0] + (ours in DECIDED), counts[1] + (theirs in DECIDED)]
        if ours in DECIDED and theirs in DECIDED:
            pairs.append((run.cpu_seconds, their_seconds))
        nodes = run.queries[0]["nodes"]
        rows.append([query["model"], image, eps, ours, run.cpu_seconds, nodes])
        rows[-1] += [theirs, their_seconds]
    print(table(["network", "image", "eps", "mip", "CPU s", "nodes", "baseline", "CPU s"], rows))
    mine, other = (sum(seconds) for seconds in zip(*pairs, strict=True))
    ratios = [b / a for a, b in pairs]
    print(f"\nOf {len(rows)} queries, mip decides {counts[0]} and the baseline {counts[1]}.")
    print(
        f"On the {len(pairs)} that both decide, mip takes {mine:.2f} CPU s and the baseline "
        f"{other:.2f}: {other / mine:.1f} times faster in total, "
        f"{statistics.geometric_mean(ratios):.1f} by geometric mean, {min(ratios):.1f} at least.\n"
    )


def root(slack: float) -> None:
    rows: list[list[object]] = []
    for name, eps in [("mnist_64_32_q4", 2), ("mnist_100_q4", 6)]:
        network = Network(name)
        records = []
        for image in range(10):
            label, rival = network.contest(image)
            # Nothing breaks this, so the search ends at once; the bound is that of the lead + 100.
            options = ["--assert", f"y[{label}] - y[{rival}] > -100", "--bounds", "interval"]
            options += ["--engine", "mip", "--cuts", "root", "--timeout", str(60 * slack)]
            records += network.ask(image, eps, *options).queries
        before = statistics.median(r["uncut_bound"] - 100 for r in records)
        after = statistics.median(r["root_bound"] - 100 for r in records)
        rows.append([name, eps, before, after, after - before])
    print(table(["network", "eps", "median bound, big-M", "with root cuts", "gain"], rows), "\n")


def main() -> None:
    parts = {"solve": solve, "root": root}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="solve|root")
    parser.add_argument("--slack", type=float, default=1.0)
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts):
        parser.error("the parts are solve and root")
    print(hardware(), "\n")
    for name in arguments.parts or parts:
        parts[name](arguments.slack)


if __name__ == "__main__":
    main()
