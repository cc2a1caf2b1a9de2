#!/usr/bin/env python3
"""Accuracy of the corpus's Fashion-MNIST models under --bits, and the speed of reading .qnn."""

import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, corpus, hardware, run, table

WIDTHS = (8, 6, 4, 2)
NAMES = ("mlp_int8", "mlp_float", "mlp3_int8", "mlp3_float", "cnn_int8", "cnn_float")
NAMES_WITH_POOLS = ("dscnn_int8", "dscnn_float", "gap_int8")
READS = 20


def accuracy(model: Path, scratch: Path) -> str:
    outputs = scratch / "y.npy"
    images = corpus("data/fashion_x.npy")
    run("run", model, "--inputs", images, "--scale", "1/255", "--output", outputs)
    classes = np.load(outputs).argmax(axis=1)
    return f"{100 * np.mean(classes == np.load(corpus('data/fashion_y.npy'))):.1f}"


def accuracies(model: Path, scratch: Path) -> list[str]:
    row = [f"`{model.name}`", accuracy(model, scratch)]
    calibration = ["--calibrate", model.with_suffix(".x.npy")] if "float" in model.name else []
    for width in WIDTHS:
        run("convert", model, scratch / "narrow.qnn", "--bits", width, *calibration)
        row.append(accuracy(scratch / "narrow.qnn", scratch))
    return row


def milliseconds(model: Path) -> float:
    return 1000 * min(run("inspect", model).cpu_seconds for _ in range(READS))


def reading(name: str, scratch: Path) -> list[object]:
    binary, text = corpus(f"tflite/{name}.tflite"), scratch / "model.qnn"
    run("convert", binary, text)
    times = milliseconds(text), milliseconds(binary)
    return [f"`{name}`", text.stat().st_size / 1000, *times, times[0] / times[1]]


def main() -> None:
    models = [corpus(f"tflite/fashion_{name}.tflite") for name in NAMES + NAMES_WITH_POOLS]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        rows = [accuracies(model, scratch) for model in [*models, ROOT / "models/model.qnn"]]
        print(table(["Model", "Its own", *(f"{width} bits" for width in WIDTHS)], rows))
        print(f"\n{hardware()}\n")
        header = ["`inspect`, CPU", ".qnn, kB", ".qnn, ms", ".tflite, ms", "Ratio"]
        print(table(header, [reading(f"fashion_mlp3_{t}", scratch) for t in ("int8", "float")]))


if __name__ == "__main__":
    main()
