#!/usr/bin/env python3
"""Trains models/equilibrium.qnn on Fashion-MNIST, by implicit differentiation.

W = (1 - m) I - A'A + B - B' makes I - W strongly monotone for any A and B (Winston and Kolter,
Monotone operator equilibrium networks, NeurIPS 2020).
"""

import argparse
from pathlib import Path

import numpy as np
from qnn_text import Array, number, row
from train import SAMPLES, Images

NEURONS = 24
MONOTONICITY = 1.0
EPOCHS = 6
BATCH = 200
RATE = 0.004

Parameters = dict[str, Array]


def operator(p: Parameters) -> Array:
    """I - W."""
    return np.asarray(MONOTONICITY * np.eye(NEURONS) + p["A"].T @ p["A"] - p["B"] + p["B"].T)


def solve(m: Array, drive: Array) -> Array:
    """Peaceman-Rachford splitting, on a row per sample."""
    step = 1 / np.sqrt(MONOTONICITY * np.linalg.norm(m, 2))
    resolvent = np.linalg.inv(np.eye(NEURONS) + step * m).T
    u = np.zeros_like(drive)
    for _ in range(40):
        u = 2 * (abs(u) + step * drive) @ resolvent - abs(u)
    return np.asarray(np.maximum(u, 0))


def gradients(p: Parameters, x: Array, labels: Array) -> Parameters:
    m = operator(p)
    z = solve(m, x @ p["U"].T + p["u"])
    scores = z @ p["C"].T + p["c"]
    miss = np.exp(scores - scores.max(1, keepdims=True))
    miss = (miss / miss.sum(1, keepdims=True) - np.eye(10)[labels]) / len(x)
    active = z > 0
    part = np.where(active[:, :, None] & active[:, None, :], m.T, np.eye(NEURONS))
    on_drive = np.linalg.solve(part, (miss @ p["C"] * active)[:, :, None])[:, :, 0]
    on_m = -on_drive.T @ z
    return {
        "A": p["A"] @ (on_m + on_m.T),
        "B": on_m.T - on_m,
        "U": on_drive.T @ x,
        "u": on_drive.sum(0),
        "C": miss.T @ z,
        "c": miss.sum(0),
    }


def fit(x: Array, labels: Array) -> Parameters:
    """Adam, with a rate that falls to 0."""
    random = np.random.default_rng(0)
    square = (NEURONS, NEURONS)
    shapes = {"A": square, "B": square, "U": (NEURONS, x.shape[1]), "C": (10, NEURONS)}
    p = {name: random.normal(0, shape[1] ** -0.5 / 2, shape) for name, shape in shapes.items()}
    p |= {"u": np.full(NEURONS, 0.1), "c": np.zeros(10)}
    mean = {name: np.zeros_like(value) for name, value in p.items()}
    variance = {name: np.zeros_like(value) for name, value in p.items()}
    steps = EPOCHS * len(x) // BATCH
    for step in range(1, steps + 1):
        batch = random.integers(len(x), size=BATCH)
        for name, gradient in gradients(p, x[batch], labels[batch]).items():
            mean[name] += 0.1 * (gradient - mean[name])
            variance[name] += 0.01 * (gradient**2 - variance[name])
            spread = np.sqrt(variance[name] / (1 - 0.99**step)) + 1e-8
            p[name] -= RATE * (1 - step / steps) * mean[name] / spread
    return p


def rows(matrix: Array) -> list[str]:
    return [f"    {row(line)}" for line in matrix]


def seen(values: Array) -> str:
    return f"  seen {number(values.min().round(2))} {number(values.max().round(2))}"


def write(p: Parameters, calibration: Array, test: Images, path: Path) -> None:
    w = (np.eye(NEURONS) - operator(p)).round(4)
    p = {name: value.round(4) for name, value in p.items()}
    drive = calibration @ p["U"].T + p["u"]
    lines = [
        "# A monotone equilibrium model. See models/README.md.",
        "qnn 2",
        "runtime real",
        "option eps 2/255",
        "",
        "input pixels float32 shape 14 14 1 layout hwc range 0 1",
        "",
        f"sum injection real {NEURONS}",
        seen(drive),
        "  dense pixels",
        *rows(p["U"]),
        f"  bias {row(p['u'])}",
        "",
        "loop state injection relu",
        seen(solve(np.eye(NEURONS) - w, drive)),
        "  feedback",
        *rows(w),
        "",
        "sum scores real 10",
        "  dense state",
        *rows(p["C"]),
        f"  bias {row(p['c'])}",
        "",
        "output scores float32",
        "",
        "samples",
        *(f"  {row(sample.round(3))}" for sample in test.real()[:SAMPLES]),
        "",
        f"labels {row(test.labels[:SAMPLES])}",
        "",
        "end",
    ]
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[2] / "models")
    options = parser.parse_args()
    training, test = (Images.read(options.data, part).halved() for part in ("train", "t10k"))
    p = fit(training.real(), training.labels)
    write(p, training.real()[:1000], test, options.output / "equilibrium.qnn")
    scores = solve(operator(p), test.real() @ p["U"].T + p["u"]) @ p["C"].T + p["c"]
    print(f"equilibrium: {100 * np.mean(scores.argmax(1) == test.labels):.1f}% before export")


if __name__ == "__main__":
    main()
