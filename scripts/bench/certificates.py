#!/usr/bin/env python3
"""How many of auto's proofs on the corpus the checker accepts, and what writing and checking cost.

    scripts/bench/certificates.py [--rows N] [--timeout S] [SUITE ...]

Each set of queries runs three times on one core: plainly, then those that were verified with
--certificates, and then through qverify-check. All times are CPU time.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from common import BUILD, FIXED_POINT, Record, corpus, existing, hardware, measure, run_json, table

ALLOWANCE = 0.05  # seconds that any check may take


@dataclass(frozen=True)
class Batch:
    model: Path
    options: list[object]
    sampled: bool = True


@dataclass
class Totals:
    verified: int = 0
    accepted: int = 0
    quick: int = 0
    plain: float = 0
    writing: float = 0
    checking: float = 0
    size: int = 0
    misses: list[str] = field(default_factory=list)


def fixed_point() -> Iterator[Batch]:
    samples = corpus("fixedpoint", "samples_mnist")
    options = [*FIXED_POINT, "--inputs", samples / "x.npy", "--labels", samples / "label.npy"]
    radii = {"mnist_100_q4": 4, "mnist_100_q6": 6, "mnist_64_32_q4": 2, "mnist_64_32_q8": 3}
    for model, eps in radii.items():
        yield Batch(corpus("fixedpoint", model, "model.onnx"), [*options, "--eps", eps])


def beside(folder: str, suffix: str, radii: dict[str, list[str]]) -> Iterator[Batch]:
    """Models that have their samples beside them."""
    for model, each in radii.items():
        samples = corpus(folder, f"{model}.x.npy")
        for eps in each:
            yield Batch(corpus(folder, model + suffix), ["--inputs", samples, "--eps", eps])


def images(model: str, eps: str) -> Batch:
    options: list[object] = ["--inputs", corpus("data", "mnist_x.npy"), "--scale", "1/255"]
    return Batch(corpus("float", f"{model}.onnx"), [*options, "--range", "0:1", "--eps", eps])


def binarized() -> Iterator[Batch]:
    for model, top, eps in (("mlp_sparse", 15, 1), ("conv_small", 31, 2), ("mlp_dense", 31, 1)):
        options: list[object] = ["--inputs", corpus("bnn/sparse", f"{model}.x.npy")]
        options += ["--integer-inputs", "--range", f"0:{top}", "--eps", eps]
        yield Batch(corpus("bnn/sparse", f"{model}.onnx"), options)


def finn() -> Iterator[Batch]:
    for model in ("TFC_1W1A", "TFC_1W2A", "TFC_2W2A"):
        options: list[object] = ["--inputs", corpus("bnn/qonnx", f"{model}.x.npy")]
        options += ["--range", "0:1", "--eps", "16/255real"]
        yield Batch(corpus("bnn/qonnx", f"{model}.onnx"), options)


def equilibria() -> Iterator[Batch]:
    for model in ("fcx40", "fcx87"):
        meta = json.loads(corpus("mondeq", model, "meta.json").read_text())
        options: list[object] = ["--inputs", corpus("data", "mnist_x.npy"), "--scale", "1/255"]
        options += ["--mean", meta["mean"], "--std", meta["std"], "--range", "0:1", "--eps", 0.05]
        yield Batch(corpus("mondeq", model, "model.npz"), options)


def acas() -> Iterator[Batch]:
    folder = corpus("vnncomp", "acasxu")
    for network in sorted(folder.rglob("*.onnx*"))[::9]:
        for question in sorted(folder.rglob("prop_[134].vnnlib*")):
            yield Batch(network, ["--vnnlib", question], sampled=False)


MLPS = {
    "fashion_mlp_int8": ["1", "4", "8"],
    "fashion_mlp3_int8": ["2", "4"],
    "fashion_mlp_16x8": ["256"],
    "fashion_mlp_floatio": ["2lsb"],
}
CNNS = {"fashion_cnn_int8": ["1"], "micro_speech_quantized": ["1"]}
ONNX = {"mlp_qdq_u8_channel": ["2lsb"], "cnn_qdq_s8_channel": ["1lsb"]}
FLOATS = {"fashion_mlp_float": ["0.02"], "fashion_cnn_float": ["0.004"]}

SUITES: dict[str, Callable[[], Iterator[Batch]]] = {
    "fixedpoint": fixed_point,
    "mlp": lambda: beside("tflite", ".tflite", MLPS),
    "cnn": lambda: beside("tflite", ".tflite", CNNS),
    "onnx": lambda: beside("onnx-int8", ".onnx", ONNX),
    "float": lambda: beside("tflite", ".tflite", FLOATS),
    "eran": lambda: iter([images("mnist_6x100", "0.026"), images("mnist_convsmall", "0.12")]),
    "acas": acas,
    "binarized": binarized,
    "finn": finn,
    "equilibria": equilibria,
}


def verified(batch: Batch, rows: str, *options: object) -> dict[int, Record]:
    chosen = ["--select", rows] if batch.sampled else []
    run = run_json(batch.model, *batch.options, *chosen, "--jobs", 1, *options)
    # A record has wall-clock time, of which a busy machine gave the process only a share.
    share = min(run.cpu_seconds / run.seconds, 1)
    proofs = (r for r in run.queries if r["verdict"] == "verified")
    return {r["index"]: r | {"cpu_seconds": r["seconds"] * share} for r in proofs}


def add_batch(batch: Batch, rows: int, limit: float, totals: Totals) -> None:
    checker = existing(BUILD / "qverify-check", "build the project, or set QVERIFY_BUILD")
    if batch.sampled:
        samples = str(batch.options[batch.options.index("--inputs") + 1])
        rows = min(rows, len(np.load(samples, mmap_mode="r")))
    plain = verified(batch, f"0:{rows}", "--timeout", limit)
    if not plain:
        return
    with tempfile.TemporaryDirectory() as folder:
        options = ["--timeout", 5 * limit, "--certificates", folder]
        written = verified(batch, ",".join(map(str, plain)), *options)
        for index, record in plain.items():
            totals.verified += 1
            path = written.get(index, {}).get("certificate")
            check = measure([checker, "--quiet", batch.model, path], 2) if path else None
            if not path or not check or check.status:
                why = check.output.split(": ", 1)[1].strip() if check else "no certificate"
                totals.misses.append(f"{batch.model.name} {batch.options[-1]}, row {index}: {why}")
                continue
            totals.accepted += 1
            totals.quick += check.cpu_seconds <= max(2 * record["cpu_seconds"], ALLOWANCE)
            totals.plain += record["cpu_seconds"]
            totals.writing += written[index]["cpu_seconds"]
            totals.checking += check.cpu_seconds
            totals.size += Path(path).stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--rows", type=int, default=30, help="samples for each model and radius")
    parser.add_argument("--timeout", type=float, default=1, help="seconds for each plain query")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    rows: list[list[object]] = []
    misses = []
    for name in arguments.suites or SUITES:
        t = Totals()
        for batch in SUITES[name]():
            add_batch(batch, arguments.rows, arguments.timeout, t)
        added = f"{t.writing / t.plain - 1:+.0%}" if t.plain else ""
        rows.append(
            [name, t.verified, t.accepted, t.plain, added, t.checking, t.quick, t.size / 1e6]
        )
        misses += t.misses
    header = ["Suite", "Verified", "Accepted", "Search, s", "Writing", "Checking, s"]
    print(hardware(), table([*header, "Within 2x or 50 ms", "MB"], rows), sep="\n\n")
    print(*(f"\n- {miss}" for miss in misses), sep="")


if __name__ == "__main__":
    main()
