#!/usr/bin/env python3
"""ONNX models: time to the first output beside onnxruntime, and verdicts with known answers.

Needs numpy and onnxruntime, and the corpus.
"""

import argparse
import csv
import gzip
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from common import FIXED_POINT, corpus, hardware, measure, program, run, run_json, table

MODELS = [
    "onnx-int8/cnn_qdq_s8_channel.onnx",
    "onnx-int8/mlp_qdq_s8_channel.onnx",
    "fixedpoint/mnist_100_q8/model.onnx",
    "bnn/sparse/mlp_sparse.onnx",
    "float/cifar10_convsmall.onnx",
    "vnncomp/acasxu/ACASXU_run2a_1_1_batch_2000.onnx",
    "vnncomp/mnistfc/mnist-net_256x2.onnx",
    "vnncomp/maxpool/Convnet_maxpool.onnx",
]
REPEATS = 9


def session_of(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    data = path.read_bytes()
    return onnxruntime.InferenceSession(
        gzip.decompress(data) if path.suffix == ".gz" else data, options
    )


def first_output(path: Path, row: Any) -> tuple[float, Any]:
    start = time.process_time()
    session = session_of(path)
    output = session.run(None, {session.get_inputs()[0].name: row})[0]
    return time.process_time() - start, output


def loading(folder: Path) -> str:
    """CPU time of a whole `qverify run` on one row, less that of `qverify --version`."""
    idle = min(measure([program(), "--version"]).cpu_seconds for _ in range(REPEATS))
    rows = []
    for name in MODELS:
        port = session_of(corpus(name)).get_inputs()[0]
        dtype = np.float64 if "double" in port.type else np.float32
        row = np.random.default_rng(0).integers(0, 2, port.shape).astype(dtype)
        np.save(folder / "x.npy", row)
        command = ["run", corpus(name), "--inputs", folder / "x.npy", "--output", folder / "y.npy"]
        ours = min(run(*command, "--jobs", 1).cpu_seconds for _ in range(REPEATS)) - idle
        theirs, output = min((first_output(corpus(name), row) for _ in range(REPEATS)), key=first)
        gap = float(np.abs(np.load(folder / "y.npy").ravel() - output.ravel()).max())
        rows.append([name, 1e3 * ours, 1e3 * theirs, ours / theirs, f"{gap:.1g}"])
    return table(["Model", "qverify, ms", "onnxruntime, ms", "Ratio", "Largest difference"], rows)


def first(pair: tuple[float, Any]) -> float:
    return pair[0]


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def replays(model: Path, counterexample: Path, label: int) -> bool:
    scores = first_output(model, np.load(counterexample))[1].ravel()
    return bool(np.delete(scores, label).max() >= scores[label])


def traffic_signs(folder: Path) -> str:
    """The 45 instances of VNN-COMP 2023, with 5 s each. Counterexamples replay in onnxruntime."""
    results = defaultdict(list)
    for row in rows_of(corpus("bnn/traffic_signs/expected.csv")):
        model, spec = (corpus("bnn/traffic_signs", f"{row[k]}.gz") for k in ("onnx", "vnnlib"))
        result = run_json(model, "--vnnlib", spec, "--timeout", 5, "--counterexamples", folder)
        query = result.queries[0]
        found = query["counterexample"] is not None
        real = found and replays(model, Path(query["counterexample"]), int(row["label"]))
        seconds = result.seconds if found else 0.0
        results[model.name.split("_")[1]].append(
            (row["verdict"] == "violated", found, real, seconds)
        )
    rows = []
    for size, instances in results.items():
        known, found_all, real_all, times = zip(*instances, strict=True)
        counts = [len(instances), sum(known), sum(found_all), sum(real_all)]
        rows.append([f"{size} x {size}", *counts, max(times)])
    header = ["Network", "Instances", "α,β-CROWN", "Falsified", "Replayed", "Slowest, s"]
    return table(header, rows)


def known_falsified(engine: str) -> list[object]:
    """The verdicts on the rows of instances_qvip.csv that have a counterexample."""
    groups = defaultdict(set)
    for row in rows_of(corpus("fixedpoint/instances_qvip.csv")):
        if row["known"]:
            groups[row["model"], row["eps"]].add(int(row["index"]))
    verdicts: Counter[str] = Counter()
    for (name, eps), indices in groups.items():
        samples = corpus("fixedpoint", f"samples_{name.split('_')[0]}")
        chosen = np.flatnonzero(np.isin(np.load(samples / "index.npy"), list(indices)))
        result = run_json(
            *(corpus("fixedpoint", name, "model.onnx"), "--engine", engine, "--timeout", 0.1),
            *("--inputs", samples / "x.npy", "--labels", samples / "label.npy"),
            *("--select", ",".join(map(str, chosen)), "--eps", eps, *FIXED_POINT),
        )
        verdicts.update(query["verdict"] for query in result.queries)
    kinds = ("verified", "falsified", "misclassified", "unknown")
    return [engine, verdicts.total(), *(verdicts[kind] for kind in kinds)]


def soundness(_: Path) -> str:
    header = ["Engine", "Queries", "Verified", "Falsified", "Misclassified", "Unknown"]
    return table(header, map(known_falsified, ["deeppoly", "auto"]))


def main() -> None:
    parts = {"loading": loading, "traffic": traffic_signs, "qvip": soundness}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    print(f"{hardware()}; onnxruntime {onnxruntime.__version__}")
    for name, part in parts.items():
        if only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                print(f"\n{part(Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
