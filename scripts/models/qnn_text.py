"""Writes dense networks as .qnn text, as docs/qnn.md defines it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass
class Layer:
    """A sum and the lines of the map that follows it, if one does."""

    weights: Array  # outputs by inputs; whole numbers or float32
    bias: Array
    tables: list[str]
    zero: int = 0


def number(value: Any) -> str:
    """A float32 in its shortest form, or a whole number."""
    return str(int(value)) if value == int(value) else f"{np.float32(value)!s}f"


def row(values: Array) -> str:
    return " ".join(map(number, values.ravel()))


def layer_lines(layer: Layer, index: int, source: str, result: str) -> list[str]:
    integer = np.issubdtype(layer.weights.dtype, np.integer)
    total = f"sum{index}" if layer.tables else result
    lines = ["", f"sum {total} {'integer' if integer else 'real'} {len(layer.bias)}"]
    lines += ["  accumulator 32"] if integer else []
    lines += [f"  dense {source}" + (f" zero {layer.zero}" if layer.zero else "")]
    lines += [f"    {row(weights)}" for weights in layer.weights]
    lines += [f"  bias {row(layer.bias)}"]
    if layer.tables:
        lines += ["", f"map {result} {total}", *(f"  {table}" for table in layer.tables)]
    return lines


@dataclass
class Model:
    title: str
    options: dict[str, str]
    input: str  # the rest of the input and output statements
    output: str
    layers: list[Layer]

    def write(self, path: Path, samples: Array, labels: Array) -> None:
        lines = [f"# {self.title} See models/README.md.", "qnn 1", "runtime tflite-micro"]
        lines += [f"option {name} {value}" for name, value in self.options.items()]
        lines += ["", f"input pixels {self.input}"]
        source = "pixels"
        for index, layer in enumerate(self.layers, 1):
            result = "scores" if index == len(self.layers) else f"hidden{index}"
            lines += layer_lines(layer, index, source, result)
            source = result
        lines += ["", f"output scores {self.output}"]
        lines += ["", "samples", *(f"  {row(sample)}" for sample in samples)]
        lines += ["", f"labels {row(labels)}", "", "end", ""]
        path.write_text("\n".join(lines))
