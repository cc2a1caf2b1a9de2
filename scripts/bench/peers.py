#!/usr/bin/env python3
"""The models of fresh.py beside the peers that can take them, in one run and on one core.

Marabou and nnenum get float networks and the same VNN-LIB files, one process for each query.
onnxruntime and TensorFlow Lite evaluate. A verdict that differs from a peer's ends the run.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import common
import evaluate
import numpy as np
import onnx
import onnxruntime
import vnncomp
from ai_edge_litert.interpreter import Interpreter

RADII = {"usual": 8 / 255, "wide": 4 / 255, "deep": 2 / 255, "conv": 4 / 255}


def model_path(name: str) -> Path:
    return common.existing(common.FRESH / name, "run fresh.py")


def session_of(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def images_for(shape: str) -> np.ndarray:
    images = np.load(model_path("x2000.npy")) / np.float32(255)
    return images.reshape(-1, 1, 28, 28) if shape == "conv" else images


def robustness(image: np.ndarray, label: int, radius: float) -> str:
    lines = [f"(declare-const X_{i} Real)" for i in range(image.size)]
    lines += [f"(declare-const Y_{j} Real)" for j in range(10)]
    for i, value in enumerate(image.ravel()):
        lines.append(f"(assert (>= X_{i} {max(value - radius, 0):.8f}))")
        lines.append(f"(assert (<= X_{i} {min(value + radius, 1):.8f}))")
    rivals = " ".join(f"(and (>= Y_{j} Y_{label}))" for j in range(10) if j != label)
    return "\n".join([*lines, f"(assert (or {rivals}))", ""])


def instances(shape: str, count: int, folder: Path) -> list[vnncomp.Instance]:
    """Whether each image keeps its predicted class. The peers want a batch of 1."""
    model = onnx.load(model_path(f"{shape}.onnx"))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, folder / "model.onnx")
    images = images_for(shape)[:count]
    scores = session_of(model_path(f"{shape}.onnx")).run(None, {"x": images})[0]
    for k, image in enumerate(images):
        (folder / f"{k}.vnnlib").write_text(robustness(image, scores[k].argmax(), RADII[shape]))
    return [
        vnncomp.Instance(folder / "model.onnx", folder / f"{k}.vnnlib", "") for k in range(count)
    ]


def verification(shape: str, arguments: argparse.Namespace) -> list[list[object]]:
    tools = vnncomp.chosen_tools(arguments)
    del tools["qverify --runtime real"]
    with TemporaryDirectory() as folder:
        asked = instances(shape, arguments.count, Path(folder))
        answers = {name: [tool(instance) for instance in asked] for name, tool in tools.items()}
    for k, row in enumerate(zip(*answers.values(), strict=True)):
        if {"sat", "unsat"} <= {answer.verdict for answer in row}:
            sys.exit(f"{shape}, image {k}: {dict(zip(answers, row, strict=True))}")
    seconds = {name: sum(a.seconds for a in own) for name, own in answers.items()}
    decided = {name: sum(a.verdict != "unknown" for a in own) for name, own in answers.items()}
    return [[shape, n, decided[n], seconds[n], seconds[n] / seconds["qverify"]] for n in answers]


def evaluation(shape: str, suffix: str) -> list[object]:
    """Microseconds for a row at each side's best batch size. XNNPACK's outputs are not exact, so
    ours are checked against the reference kernels' elsewhere."""
    path = model_path(shape + suffix)
    library = evaluate.Library(path)
    ours, theirs = [], []
    for size in evaluate.BATCHES:
        images = images_for(shape)[:size]
        if suffix == ".tflite":
            images = np.round(images * 255 - 128).astype(np.int8).reshape(-1, 28, 28, 1)
            theirs.append(evaluate.interpreter_job(Interpreter, path, images))
            ours.append(library.job(images, np.zeros((size, 10), np.int8), tolerance=None))
        else:
            call = partial(session_of(path).run, None, {"x": images})
            theirs.append((call, size))
            ours.append(library.job(images, call()[0], tolerance=1e-3))
    jobs = [job for job in (*ours, *theirs) if job]
    each = [1e6 * s / job[1] for job, s in zip(jobs, evaluate.best_seconds(jobs), strict=True)]
    own, peer = min(each[: len(ours)]), min(each[len(ours) :])
    return [path.name, "LiteRT" if suffix == ".tflite" else "onnxruntime", own, peer, peer / own]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(RADII))
    parser.add_argument("--count", type=int, default=6, help="images for each network")
    parser.add_argument("--timeout", type=float, default=10)
    vnncomp.add_peer_options(parser)
    parser.set_defaults(jobs=1, checked=False)
    arguments = parser.parse_args()
    suffixes = (".tflite", "_int8.onnx", ".onnx")
    rows = [evaluation(shape, suffix) for shape in arguments.shapes for suffix in suffixes]
    print(common.hardware(), end="\n\n")
    print(common.table(["model", "peer", "our µs", "its µs", "speed-up"], rows), end="\n\n")
    rows = [row for shape in arguments.shapes for row in verification(shape, arguments)]
    print(common.table(["model", "tool", f"decided of {arguments.count}", "s", "ratio"], rows))


if __name__ == "__main__":
    main()
