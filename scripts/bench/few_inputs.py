#!/usr/bin/env python3
"""Splitting inputs against splitting neurons, on classifiers with 2 to 32 inputs.

Each network is trained here, from a seed, to tell five classes that a random smooth function
defines. It is verified as float32 and at 8 bits, around points that it classifies.
"""

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from common import hardware, run_json, table
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array: TypeAlias = NDArray[np.float64]
Layers: TypeAlias = list[tuple[Array, Array]]

CLASSES = 5
# Inputs, hidden widths and the radius, in a region from -1 to 1.
SHAPES = {
    "2": (2, [32] * 10, 0.2),
    "4": (4, [128] * 3, 0.3),
    "8": (8, [64] * 4, 0.25),
    "12": (12, [48] * 3, 0.2),
    "16": (16, [64] * 4, 0.14),
    "32": (32, [64] * 3, 0.1),
}


def activations(layers: Layers, x: Array) -> list[Array]:
    values = [x]
    for k, (weight, bias) in enumerate(layers):
        sums = values[-1] @ weight + bias
        values.append(sums if k + 1 == len(layers) else np.maximum(sums, 0))
    return values


def train(inputs: int, hidden: list[int], random: np.random.Generator) -> Layers:
    """A few hundred steps of gradient descent on the cross-entropy."""
    inner = random.normal(size=(inputs, 12)) * 1.5 / np.sqrt(inputs)
    outer = random.normal(size=(12, CLASSES))
    layers = [
        (random.normal(size=(a, b)) * np.sqrt(2 / a), np.zeros(b))
        for a, b in itertools.pairwise([inputs, *hidden, CLASSES])
    ]
    for _ in range(600):
        x = random.uniform(-1, 1, (64, inputs))
        values = activations(layers, x)
        odds = np.exp(values[-1] - values[-1].max(axis=1, keepdims=True))
        wanted = np.eye(CLASSES)[(np.sin(x @ inner) @ outer).argmax(axis=1)]
        slope = (odds / odds.sum(axis=1, keepdims=True) - wanted) * 0.05 / len(x)
        for (weight, bias), value in zip(layers[::-1], values[-2::-1], strict=True):
            earlier = (slope @ weight.T) * (value > 0)
            weight -= value.T @ slope
            bias -= slope.sum(axis=0)
            slope = earlier
    return layers


def save(layers: Layers, path: Path) -> None:
    nodes, tensors = [], []
    for k, (weight, bias) in enumerate(layers):
        tensors.append(numpy_helper.from_array(weight.astype(np.float32), f"w{k}"))
        tensors.append(numpy_helper.from_array(bias.astype(np.float32), f"b{k}"))
        nodes.append(helper.make_node("Gemm", [f"x{k}", f"w{k}", f"b{k}"], [f"s{k}"]))
        nodes.append(helper.make_node("Relu", [f"s{k}"], [f"x{k + 1}"]))
    source = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, len(layers[0][0])])
    result = helper.make_tensor_value_info(f"s{len(layers) - 1}", TensorProto.FLOAT, [1, CLASSES])
    graph = helper.make_graph(nodes[:-1], "classifier", [source], [result], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)


def measure_shape(name: str, folder: Path, arguments: argparse.Namespace) -> list[list[object]]:
    inputs, hidden, radius = SHAPES[name]
    random = np.random.default_rng(inputs)
    model, samples = folder / f"{name}.onnx", folder / f"{name}.npy"
    save(train(inputs, hidden, random), model)
    np.save(samples, random.uniform(-1, 1, (500, inputs)).astype(np.float32))
    rows: list[list[object]] = []
    for bits in arguments.bits:
        row: list[object] = [f"{inputs}-{len(hidden)}x{hidden[0]}", bits]
        verdicts: dict[int, str] = {}
        for branching in arguments.branching:
            run = run_json(
                *("verify", model, "--inputs", samples, "--select", f"0:{arguments.samples}"),
                *(() if bits == "f" else ("--bits", bits, "--calibrate", samples)),
                *("--eps", f"{radius}real", "--engine", "branch", "--branching", branching),
                *("--timeout", arguments.timeout, "--jobs", 1),
            )
            decided = [query for query in run.queries if query["verdict"] != "unknown"]
            for query in decided:
                if verdicts.setdefault(query["index"], query["verdict"]) != query["verdict"]:
                    raise SystemExit(f"the searches disagree on {row}, sample {query['index']}")
            row.append(f"{len(decided)} in {run.cpu_seconds:.2f} s")
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--bits", nargs="+", default=["f", "8"], help="f is float32")
    parser.add_argument("--branching", nargs="+", default=["neurons", "inputs", "auto"])
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--timeout", type=float, default=0.5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            r for name in arguments.inputs for r in measure_shape(name, Path(folder), arguments)
        ]
    print(f"{hardware()}; decided of {arguments.samples}, and CPU time for all\n")
    print(table(["Network", "Bits", *arguments.branching], rows))


if __name__ == "__main__":
    main()
