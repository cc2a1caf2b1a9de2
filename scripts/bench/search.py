#!/usr/bin/env python3
"""Times `auto` on the hard quantized queries of the corpus, on one core.

    scripts/bench/search.py [SUITE ...]

Every verdict is compared with what the corpus knows, and a contradiction ends the run.
"""

import csv
import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from common import FIXED_POINT, Record, Run, corpus, figure, hardware, run_json, table

from mip import LIMIT, Network, baseline

MEANING = {"robust": "verified", "nonrobust": "falsified"}
DECIDED = ("verified", "falsified")


@dataclass(frozen=True)
class Query:
    model: str
    eps: int
    image: int
    known: str = ""


def read(name: str) -> list[dict[str, str]]:
    with corpus("fixedpoint", name).open(newline="") as file:
        return list(csv.DictReader(file))


def query_of(row: dict[str, str]) -> Query:
    claims = (row.get(key, "") for key in ("known", "verdict", "qvip_verdict", "aaai21_verdict"))
    known = next((c for c in (MEANING.get(c, c) for c in claims) if c in DECIDED), "")
    return Query(row["model"], int(row["eps"]), int(row.get("index") or row["image_index"]), known)


def decide(queries: Iterable[Query], limit: float) -> dict[Query, Record]:
    """The records of the correctly classified queries."""
    records = {}
    ordered = sorted(queries, key=lambda q: (q.model, q.eps))
    for (model, eps), group in groupby(ordered, lambda q: (q.model, q.eps)):
        samples = corpus("fixedpoint", f"samples_{model.split('_')[0]}")
        row_of = {int(image): row for row, image in enumerate(np.load(samples / "index.npy"))}
        asked = {row_of[query.image]: query for query in group}
        options = [*FIXED_POINT, "--inputs", samples / "x.npy", "--labels", samples / "label.npy"]
        options += ["--eps", eps, "--select", ",".join(map(str, asked))]
        path = corpus("fixedpoint", model, "model.onnx")
        for record in run_json(path, *options, "--timeout", limit, "--jobs", 1).queries:
            query = asked[record["index"]]
            if query.known and record["verdict"] in DECIDED and record["verdict"] != query.known:
                sys.exit(f"{query} came out {record['verdict']}")
            if record["verdict"] != "misclassified":
                records[query] = record
    return records


def tally(name: str, records: Iterable[Record], limit: float) -> list[object]:
    """A table row. A query that took longer than the limit counts as open."""
    asked = [r for r in records if r["verdict"] != "misclassified"]
    verdicts = [r["verdict"] if r["seconds"] <= limit else "unknown" for r in asked]
    seconds = sum(min(float(r["seconds"]), limit) for r in asked)
    counts = [verdicts.count(verdict) for verdict in (*DECIDED, "unknown")]
    return [name, int(limit), len(asked), *counts, seconds]


def table3(model: str, eps: int) -> list[Query]:
    rows = (r for r in read("instances_qvip.csv") if r["table"] == "table3")
    return [q for q in map(query_of, rows) if (q.model, q.eps) == (model, eps)]


def published() -> list[list[object]]:
    names = ("instances_aaai21.csv", "expected.csv")
    return [tally(n, decide(map(query_of, read(n)), 10).values(), 10) for n in names]


def hard() -> list[list[object]]:
    queries = table3("mnist_100_q4", 4) + table3("mnist_100_q4", 6) + table3("mnist_100_q6", 6)
    queries += [Query("mnist_64_32_q4", eps, image) for eps in (2, 4) for image in range(50)]
    records = decide(queries, 10).values()
    return [tally("400 hard queries", records, limit) for limit in (1, 10)]


def wide() -> list[list[object]]:
    models = ("mnist_100_q4", "mnist_100_q6")
    return [tally(f"{m}, eps 10", decide(table3(m, 10), 10).values(), 10) for m in models]


def tflite_run(model: str, *options: object) -> Run:
    stem = corpus("tflite") / model
    samples = ["--inputs", f"{stem}.x.npy"]
    if stem.with_suffix(".labels.npy").exists():
        samples += ["--labels", f"{stem}.labels.npy"]
    return run_json(f"{stem}.tflite", *samples, *options)


def tflite(model: str, radii: Iterable[int], rows: int = 100) -> list[list[object]]:
    options = ["--select", f"0:{rows}", "--timeout", 10, "--jobs", 1]
    runs = {eps: tflite_run(model, *options, "--eps", eps) for eps in radii}
    return [tally(f"{model}, eps {eps}", run.queries, 10) for eps, run in runs.items()]


def incomplete() -> list[list[object]]:
    """DeepPoly and the attack alone."""
    rows = []
    for eps in (1, 2, 4, 8):
        options = ["--eps", eps, "--jobs", 1, "--engine"]
        both = tflite_run("fashion_mlp_int8", *options, "deeppoly,attack")
        rows.append(tally(f"fashion_mlp_int8, eps {eps}, deeppoly,attack", both.queries, 60))
        alone = tflite_run("fashion_mlp_int8", *options, "deeppoly")
        rows.append(tally(f"fashion_mlp_int8, eps {eps}, deeppoly", alone.queries, 60))
    return rows


def tiny() -> list[list[object]]:
    """The MLPerf Tiny classifiers, with the memory that each took."""
    rows = []
    for model in ("kws_ref_model", "str_ww_ref_model", "pretrainedResnet_quant", "vww_96_int8"):
        run = tflite_run(model, "--eps", 1, "--select", "0:2", "--timeout", 10, "--jobs", 1)
        rows.append(tally(f"{model}, eps 1, {run.peak_mib:.0f} MiB", run.queries, 10))
    return rows


def solvers() -> list[list[object]]:
    """Against the faster of CBC and HiGHS on the big-M program, where intervals do not decide."""
    ratios = []
    records = []
    for query, record in decide(map(query_of, read("expected.csv")), 10).items():
        ask = (Network(query.model), query.image, str(query.eps))
        runs = [baseline(*ask, solver) for solver in ("cbc", "highs")]
        if runs[0][1] != "interval":
            best = min(seconds if verdict in DECIDED else LIMIT for verdict, _, seconds in runs)
            ratios.append(min(best, LIMIT) / record["seconds"])
            records.append(record)
    ratio = figure(statistics.geometric_mean(ratios))
    return [tally(f"expected.csv, solver rows: {ratio} times the baseline's speed", records, 10)]


SUITES: dict[str, Callable[[], list[list[object]]]] = {
    "published": published,
    "hard": hard,
    "wide": wide,
    "mlp": lambda: tflite("fashion_mlp_int8", (1, 2, 4, 8)),
    "mlp3": lambda: tflite("fashion_mlp3_int8", (1, 2, 4, 8)),
    "cnn": lambda: tflite("fashion_cnn_int8", (1, 2)),
    "incomplete": incomplete,
    "tiny": tiny,
    "solvers": solvers,
    "dscnn": lambda: tflite("fashion_dscnn_int8", (1,), 10),
    "speech": lambda: tflite("micro_speech_quantized", (1, 4, 16), 10),
}


def main() -> None:
    print(hardware(), end="\n\n")
    rows = [row for name in sys.argv[1:] or SUITES for row in SUITES[name]()]
    header = ["queries", "limit s", "correctly classified", *DECIDED, "open", "total s"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
