"""Times `optimize` beside HiGHS, and `compare` on the corpus. Prints Markdown tables.

HiGHS has the easier task: it is told the optimum, and only proves that nothing is better, on the
program that `qverify export` writes. Times are CPU seconds on one core.
"""

import argparse
import csv
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import highspy
import numpy as np
from common import ROOT, Record, corpus, hardware, run, run_json, table

GAP = 0.005  # on float networks; wider than the rounding that the exported program allows
Row = list[object]
Amend = Callable[[highspy.Highs], None]
STRONG = [4 * base + k for base in range(12) for k in (1, 2)]


def prove(
    question: Sequence[object], limit: float, amend: Amend | None = None
) -> tuple[bool, float]:
    """Whether HiGHS finds the exported program infeasible, and its time."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "query.mps"
        run("export", *question, "--output", path)
        solver = highspy.Highs()
        for name, value in (("output_flag", False), ("threads", 1), ("time_limit", limit)):
            solver.setOptionValue(name, value)
        solver.readModel(str(path))
    if amend:
        amend(solver)
    start = time.process_time()
    solver.run()
    infeasible = solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible
    return infeasible, time.process_time() - start


def both_engines(question: Sequence[object], limit: float) -> tuple[list[Record], Row]:
    """The default's records, and the count and time of it and of mip."""
    runs = [
        run_json("optimize", *question, "--engine", engine, "--timeout", limit, "--jobs", 1)
        for engine in ("auto", "mip")
    ]
    return runs[0].queries, [c for r in runs for c in (r.summary["verified"], r.cpu_seconds)]


def line(name: str, count: int, ours: Row, proofs: list[tuple[bool, float]]) -> Row:
    seconds = sum(taken for _, taken in proofs)
    proved = sum(done for done, _ in proofs)
    ratio = seconds / float(str(ours[1]))
    return [name, count, *ours, proved, seconds, f"{'' if proved == count else '> '}{ratio:.3g}"]


def margins(
    model: list[object], classes: int, queries: list[Record], limit: float
) -> list[tuple[bool, float]]:
    proofs = []
    for query in queries:
        label, value = query["label"], query["value"]
        leads = [f"y[{label}] - y[{j}] >= {value}" for j in range(classes) if j != label]
        question = [*model, "--select", query["index"], "--assert", " and ".join(leads)]
        proofs.append(prove(question, limit))
    return proofs


def needles(limit: float) -> Row:
    with corpus("needles", "expected.csv").open() as file:
        expected = {
            (r["model"], int(r["index"])): int(r["worst_margin"]) for r in csv.DictReader(file)
        }
    totals = np.zeros(4)
    proofs = []
    for name in sorted({model for model, _ in expected}):
        stem = corpus("needles", name).with_suffix("")
        model: list[object] = [f"{stem}.tflite", "--inputs", f"{stem}.x.npy", "--eps", 2]
        queries, ours = both_engines([*model, "--labels", f"{stem}.labels.npy"], limit)
        if any(not q["value"] == q["bound"] == expected[name, q["index"]] for q in queries):
            raise SystemExit(f"{name}: a worst margin is not the expected one")
        totals += np.array(ours, float)
        proofs += margins(model, 3, queries, limit)
    cells: Row = [int(totals[0]), float(totals[1]), int(totals[2]), float(totals[3])]
    return line("needles, worst margin", len(expected), cells, proofs)


def classifier(limit: float) -> Row:
    model: list[object] = [ROOT / "models/model.qnn"]
    queries, ours = both_engines([*model, "--select", "0:4"], limit)
    return line("784-32-24-10 int8, worst margin", 4, ours, margins(model, 10, queries, limit))


def maximum(
    name: str,
    model: str,
    options: list[object],
    box: list[tuple[float, float]],
    limit: float,
    amend: Amend | None = None,
) -> Row:
    path = ROOT / "models" / model
    queries, ours = both_engines([path, "--maximize", "y[0]", "--gap", GAP, *options], limit)
    value = queries[0]["value"]
    lines = [f"(declare-const X_{i} Real)" for i in range(len(box))] + ["(declare-const Y_0 Real)"]
    for i, (lower, upper) in enumerate(box):
        lines += [f"(assert (>= X_{i} {lower}))", f"(assert (<= X_{i} {upper}))"]
    lines.append(f"(assert (>= Y_0 {value + GAP * max(1, abs(value))}))")
    with tempfile.NamedTemporaryFile("w", suffix=".vnnlib") as file:
        file.write("\n".join(lines))
        file.flush()
        return line(name, 1, ours, [prove([path, "--vnnlib", file.name], limit, amend)])


def add_bases(solver: highspy.Highs, constrained: bool) -> None:
    columns = np.array([solver.getColByName(f"x{i}")[1] for i in range(48)], np.int32)
    for column in columns:
        solver.changeColIntegrality(int(column), highspy.HighsVarType.kInteger)
    for group in columns.reshape(12, 4):
        solver.addRow(1, 1, 4, group, np.ones(4))
    if constrained:
        solver.addRow(0, 5, len(STRONG), columns[STRONG], np.ones(len(STRONG)))
        solver.addRow(2, 2, 2, columns[[0, 7]], np.ones(2))


def examples(limit: float) -> Iterator[Row]:
    yield maximum("Q-network, state and action free", "q_network.qnn", [], [(-1.0, 1.0)] * 6, limit)
    strong = " + ".join(f"x[{i}]" for i in STRONG)
    for name, more in (
        ("", []),
        (" of the example", ["--fix", "0,7=1", "--subject-to", f"{strong} <= 5"]),
    ):
        amend = partial(add_bases, constrained=bool(more))
        yield maximum(
            f"DNA, 12 bases{name}",
            "binding.qnn",
            ["--one-hot", 4, *more],
            [(0.0, 1.0)] * 48,
            limit,
            amend,
        )


def comparisons(count: int, limit: float) -> Iterator[Row]:
    single = ["--other-runtime", "cmsis-nn-single"]
    cases: list[tuple[str, str, list[object]]] = [
        (
            "fashion_mlp_int8",
            "its float model, eps 2",
            [corpus("tflite", "fashion_mlp_float.tflite"), "--eps", 2],
        ),
        ("fashion_mlp_int8", "4 bits, eps 2", ["--other-bits", 4, "--eps", 2]),
        (
            "fashion_mlp_int8",
            "single rounding, logits within 12 steps, eps 8",
            [*single, "--eps", 8, "--scores", "logits", "--tolerance", "12lsb"],
        ),
    ]
    for name in ("kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"):
        cases.append((name, "itself, eps 8", [corpus("tflite", f"{name}.tflite"), "--eps", 8]))
        cases.append((name, "single rounding, eps 8", [*single, "--eps", 8]))
    for name, against, options in cases:
        inputs = ["--inputs", corpus("tflite", f"{name}.x.npy"), "--select", f"0:{count}"]
        done = run_json(
            "compare",
            corpus("tflite", f"{name}.tflite"),
            *options,
            *inputs,
            "--timeout",
            limit,
            "--jobs",
            1,
        )
        verdicts = Counter(query["verdict"] for query in done.queries)
        yield [
            f"`{name}`",
            against,
            *(verdicts[v] for v in ("verified", "falsified", "unknown")),
            done.cpu_seconds,
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["needles", "classifier", "examples", "compare"])
    parser.add_argument("--timeout", type=float, default=10, help="seconds for each query")
    parser.add_argument("--count", type=int, default=4, help="samples for each comparison")
    arguments = parser.parse_args()
    only, limit = arguments.only, arguments.timeout
    print(hardware(), end="\n\n")
    rows = [needles(limit)] if only in (None, "needles") else []
    rows += [classifier(limit)] if only in (None, "classifier") else []
    rows += examples(limit) if only in (None, "examples") else []
    if rows:
        header = ["Problem", "Queries", "`auto` optimal", "s", "`mip` optimal", "s"]
        print(table([*header, "HiGHS proved", "s", "HiGHS / `auto`"], rows), end="\n\n")
    if only in (None, "compare"):
        header = ["Model", "Against", "Verified", "Falsified", "Unknown", "s"]
        print(table(header, comparisons(arguments.count, limit)))


if __name__ == "__main__":
    main()
