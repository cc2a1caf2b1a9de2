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
from common import Record, corpus, hardware, measure, run_json, table

FIXED_POINT = ["--integer-inputs", "--range", "0:255", "--ties", "first"]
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
        options = ["--inputs", samples / "x.npy", "--labels", samples / "label.npy", *FIXED_POINT]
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


def tflite(model: str, radii: Iterable[int], rows: int = 100) -> list[list[object]]:
    stem = corpus("tflite") / model
    options = ["--inputs", f"{stem}.x.npy", "--labels", f"{stem}.labels.npy", "--select", f":{rows}"]
    options += ["--timeout", "10", "--jobs", "1"]
    runs = {eps: run_json(f"{stem}.tflite", *options, "--eps", eps) for eps in radii}
    return [tally(f"{model}, eps {eps}", run.queries, 10) for eps, run in runs.items()]


SUITES: dict[str, Callable[[], list[list[object]]]] = {
    "published": published,
    "hard": hard,
    "wide": wide,
    "mlp": lambda: tflite("fashion_mlp_int8", (1, 2, 4, 8)),
    "mlp3": lambda: tflite("fashion_mlp3_int8", (1, 2, 4, 8)),
    "cnn": lambda: tflite("fashion_cnn_int8", (1, 2)),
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
