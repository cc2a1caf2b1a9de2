#!/usr/bin/env python3
"""Trains models that nothing was tuned on into build/fresh, for survey.py and peers.py.

Each comes as int8 TFLite, float ONNX and int8 ONNX. Needs TensorFlow, onnx, onnxruntime and
Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import tensorflow as tf
from common import FRESH
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

Array: TypeAlias = NDArray[Any]

# Filters of 3 x 3 convolutions with stride 2, and the widths of dense layers.
SHAPES: dict[str, tuple[list[int], list[int]]] = {
    "usual": ([], [80, 40]),
    "wide": ([], [800, 400]),
    "deep": ([], [80] + [40] * 19),
    "conv": ([8, 16], [40]),
}


def read(folder: Path, part: str) -> tuple[Array, Array]:
    def load(name: str, header: int) -> Array:
        with gzip.open(folder / f"{part}-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    return load("images-idx3", 16).reshape(-1, 28, 28, 1), load("labels-idx1", 8)


def train(filters: list[int], widths: list[int], images: Array, labels: Array) -> Any:
    layers = tf.keras.layers
    options = {"activation": "relu", "kernel_initializer": "he_normal"}
    model = tf.keras.Sequential(
        [layers.Input((28, 28, 1))]
        + [layers.Conv2D(count, 3, 2, **options) for count in filters]
        + [layers.Flatten()]
        + [layers.Dense(width, **options) for width in widths]
        + [layers.Dense(10)]
    )
    loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(tf.keras.optimizers.AdamW(2e-3, 0.1), loss, steps_per_execution=50)
    model.fit(images, labels, batch_size=200, epochs=3, verbose=0)
    return model


def to_tflite(model: Any, calibration: Array) -> bytes:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x[None]] for x in calibration)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def to_onnx(model: Any, convolutional: bool) -> onnx.ModelProto:
    """With one channel, an image is the same in either axis order."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []
    value, shape = "x", None
    trained = [layer for layer in model.layers if layer.weights]
    for k, layer in enumerate(trained):
        weight, bias = layer.get_weights()
        names = [f"w{k}", f"b{k}"]
        if weight.ndim == 4:
            weight, shape = weight.transpose(3, 2, 0, 1), layer.output.shape[1:]
            nodes.append(helper.make_node("Conv", [value, *names], [f"a{k}"], strides=[2, 2]))
        else:
            if shape:
                weight = weight.reshape(*shape, -1).transpose(2, 0, 1, 3).reshape(weight.shape)
                nodes.append(helper.make_node("Flatten", [value], ["flat"]))
                value, shape = "flat", None
            weight = weight.T
            nodes.append(helper.make_node("Gemm", [value, *names], [f"a{k}"], transB=1))
        constants += map(numpy_helper.from_array, (np.ascontiguousarray(weight), bias), names)
        value = f"a{k}"
        if layer is not trained[-1]:
            nodes.append(helper.make_node("Relu", [value], [value := f"y{k}"]))
    axes: list[int | str] = ["n", 1, 28, 28] if convolutional else ["n", 784]
    graph = helper.make_graph(
        nodes,
        "fresh",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, axes)],
        [helper.make_tensor_value_info(value, TensorProto.FLOAT, ["n", 10])],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


class Calibration:
    def __init__(self, images: Array) -> None:
        self.batches: Iterator[dict[str, Array]] = iter([{"x": images}])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.batches, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    tf.keras.utils.set_random_seed(arguments.seed)
    pixels, labels = read(arguments.data, "train")
    FRESH.mkdir(parents=True, exist_ok=True)
    # The last 20,000 images are kept out of training, as samples.
    for count in (2_000, 20_000):
        np.save(FRESH / f"x{count}.npy", pixels[-count:].reshape(count, -1))
        np.save(FRESH / f"labels{count}.npy", labels[-count:])
    images = pixels[:40_000] / np.float32(255)
    for name, (filters, widths) in SHAPES.items():
        model = train(filters, widths, images, labels[:40_000])
        (FRESH / f"{name}.tflite").write_bytes(to_tflite(model, images[:200]))
        onnx.save(to_onnx(model, bool(filters)), FRESH / f"{name}.onnx")
        calibration = Calibration(images[:200].reshape((-1, 1, 28, 28) if filters else (-1, 784)))
        quantization.quantize_static(
            FRESH / f"{name}.onnx",
            FRESH / f"{name}_int8.onnx",
            calibration,
            activation_type=quantization.QuantType.QUInt8,
        )


if __name__ == "__main__":
    main()
