#!/usr/bin/env python3
"""Binarized networks: the figures of docs/benchmarks.md, on one core.

Usage: binary.py [PART...], where a part is sparse, engines, fresh, signs or finn. All by default.
MiniSatCS is not run: its times are those that the corpus records.
"""

import csv
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import geometric_mean, median

from common import Record, corpus, hardware, run_json, table

LIMIT = 2.0
# The highest input level and the radii of each sparse model.
MODELS = {"mlp_sparse": (15, "1,2"), "conv_small": (31, "2,3"), "mlp_dense": (31, "1,2")}
DECIDED = ("verified", "falsified")

Key = tuple[str, int, int]


def rows_of(*path: str) -> list[dict[str, str]]:
    with corpus("bnn", *path).open(newline="") as file:
        return list(csv.DictReader(file))


def run_sparse(engine: str, select: str) -> dict[Key, Record]:
    found = {}
    for name, (top, radii) in MODELS.items():
        run = run_json(
            corpus("bnn/sparse", f"{name}.onnx"),
            *("--inputs", corpus("bnn/sparse", f"{name}.x.npy")),
            *("--labels", corpus("bnn/sparse", f"{name}.labels.npy")),
            *("--integer-inputs", "--range", f"0:{top}", "--eps", radii, "--select", select),
            *("--engine", engine, "--timeout", LIMIT, "--jobs", 1),
        )
        found.update({(f"{name}.onnx", r["index"], int(r["eps"])): r for r in run.queries})
    return found


def against_recorded(engine: str) -> list[object]:
    """One row of the comparison. Exits if a verdict contradicts the corpus."""
    found = run_sparse(engine, "0:40")
    searched = []
    for row in rows_of("sparse/expected.csv"):
        record = found[row["model"], int(row["index"]), int(row["eps"])]
        if len({row["verdict"], record["verdict"]} - {"unknown"}) > 1:
            sys.exit(f"{engine} says {record['verdict']} for {row}")
        if row["verdict"] != "misclassified" and row["minisatcs_cpu_s"] != "0":
            searched.append((row["minisatcs_cpu_s"], record))
    decided = [(peer, record) for peer, record in searched if record["verdict"] in DECIDED]

    def speed_up(verdicts: Sequence[str]) -> float:
        return geometric_mean(
            float(peer) / record["seconds"]
            for peer, record in decided
            if peer != "timeout" and record["verdict"] in verdicts
        )

    return [
        f"`{engine}`",
        f"{len(decided)} of {len(searched)}",
        1000 * median(record["seconds"] for _, record in searched),
        speed_up(DECIDED),
        speed_up(["verified"]),
    ]


def compare(engines: Sequence[str]) -> str:
    header = ["engine", "decided", "median ms", "MiniSatCS / ours", "on verified rows"]
    return table(header, map(against_recorded, engines))


def fresh() -> str:
    """The images that expected.csv does not ask about."""
    records = run_sparse("auto", "40:100").values()
    searched = [r for r in records if r["engine"] not in ("sample", "interval")]
    counts = Counter(r["verdict"] for r in searched)
    milliseconds = 1000 * median(r["seconds"] for r in searched)
    return table(
        ["images", "need search", "verified", "falsified", "unknown", "median ms"],
        [["40 to 99", len(searched), *(counts[v] for v in (*DECIDED, "unknown")), milliseconds]],
    )


def signs() -> str:
    """Seconds are those of the whole command, reading included."""
    seconds: dict[str, list[float]] = {"violated": [], "unknown": []}
    rows = rows_of("traffic_signs/expected.csv")
    for row in rows:
        run = run_json(
            corpus("bnn/traffic_signs", row["onnx"] + ".gz"),
            *("--vnnlib", corpus("bnn/traffic_signs", row["vnnlib"] + ".gz")),
            *("--timeout", 5, "--jobs", 1),
        )
        verdict = run.queries[0]["verdict"]
        if verdict == "verified" and row["verdict"] == "violated":
            sys.exit(f"verified, but violated: {row['vnnlib']}")
        if verdict == "falsified":
            seconds[row["verdict"]].append(run.seconds)
    total = Counter(row["verdict"] for row in rows)
    return table(
        ["alpha-beta-CROWN", "instances", "falsified", "median s", "slowest s"],
        [[k, total[k], len(v), median(v or [0.0]), max(v or [0.0])] for k, v in seconds.items()],
    )


def finn() -> str:
    radii = (1, 2, 4, 8, 16, 32)
    rows = []
    for name in ("TFC_1W1A", "TFC_1W2A", "TFC_2W2A"):
        run = run_json(
            corpus("bnn/qonnx", f"{name}.onnx"),
            *("--inputs", corpus("bnn/qonnx", f"{name}.x.npy")),
            *("--labels", corpus("bnn/qonnx/TFC.labels.npy"), "--range", "0:1"),
            *("--eps", ",".join(f"{eps}/255real" for eps in radii), "--select", "0:50"),
            *("--timeout", 0.5, "--jobs", 1),
        )
        counts = Counter((round(r["eps"] * 255), r["verdict"]) for r in run.queries)
        cells = [" / ".join(str(counts[e, v]) for v in (*DECIDED, "unknown")) for e in radii]
        rows.append([name, *cells])
    return table(["verified / falsified / unknown", *(f"{eps}/255" for eps in radii)], rows)


PARTS: dict[str, Callable[[], str]] = {
    "sparse": lambda: compare(["auto"]),
    "engines": lambda: compare(["learn", "sat"]),
    "fresh": fresh,
    "signs": signs,
    "finn": finn,
}


def main() -> None:
    chosen = sys.argv[1:] or list(PARTS)
    if not set(chosen) <= set(PARTS):
        sys.exit(__doc__)
    print(hardware())
    for part in chosen:
        print(f"\n{PARTS[part]()}", flush=True)


if __name__ == "__main__":
    main()
