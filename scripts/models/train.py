#!/usr/bin/env python3
"""Trains the networks in models/ on Fashion-MNIST. Needs NumPy and TensorFlow."""

import argparse
import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf
from networks import Network, Quantised, Relu
from qnn_text import Array, Model, number

PIXEL = number(1 / 255)
SAMPLES = 20
CLEAR_LEAD = 0.5  # in logits; enough that rounding the last bias leaves no tie


@dataclass
class Images:
    pixels: Array  # uint8, images by height by width
    labels: Array

    @staticmethod
    def read(folder: Path, part: str) -> "Images":
        def load(name: str, header: int) -> Array:
            with gzip.open(folder / f"{part}-{name}-ubyte.gz") as file:
                return np.frombuffer(file.read(), np.uint8, offset=header)

        return Images(load("images-idx3", 16).reshape(-1, 28, 28), load("labels-idx1", 8))

    def halved(self) -> "Images":
        sums = self.pixels.reshape(-1, 14, 2, 14, 2).sum(axis=(2, 4))
        return Images(((sums + 2) // 4).astype(np.uint8), self.labels)

    def real(self) -> Array:
        return np.asarray(self.pixels.reshape(len(self.pixels), -1) / np.float32(255))


def train(name: str, network: Network, training: Images, test: Images, epochs: int) -> Array:
    """Gives the lead of the label's score on each test image."""
    network.train(training.real(), training.labels, epochs)
    lead = network.lead(test.real(), test.labels)
    print(f"{name}: {100 * np.mean(lead > 0):.1f}% before export", flush=True)
    return lead


def clearest(lead: Array, test: Images) -> Array:
    """For each class, the two test images on which its score leads by most."""
    order = np.argsort(-lead, kind="stable")
    return np.sort(np.concatenate([order[test.labels[order] == c][:2] for c in range(10)]))


def write_tflite(network: Relu, calibration: Array, test: Images, folder: Path) -> None:
    frozen = [(w.numpy(), b.numpy()) for w, b in zip(network.weights, network.biases, strict=True)]

    def scores(x: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(x, [1, -1])
        for weights, bias in frozen[:-1]:
            x = tf.nn.relu(x @ weights + bias)
        return x @ frozen[-1][0] + frozen[-1][1]

    function = tf.function(scores).get_concrete_function(tf.TensorSpec([1, 28, 28], name="pixels"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x.reshape(1, 28, 28)] for x in calibration)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    content = converter.convert()

    reference = tf.lite.experimental.OpResolverType.BUILTIN_REF
    runtime = tf.lite.Interpreter(model_content=content, experimental_op_resolver_type=reference)
    runtime.allocate_tensors()
    samples = (test.pixels[:50].astype(int) - 128).astype(np.int8)
    outputs = []
    for sample in samples:
        runtime.set_tensor(runtime.get_input_details()[0]["index"], sample[None])
        runtime.invoke()
        outputs.append(runtime.get_tensor(runtime.get_output_details()[0]["index"])[0])
    (folder / "fashion.tflite").write_bytes(content)
    np.save(folder / "fashion.x.npy", samples)
    np.save(folder / "fashion.y.npy", np.array(outputs))
    np.save(folder / "fashion.labels.npy", test.labels[: len(samples)])
    header = ",".join(["label", *(f"pixel{k}" for k in range(samples[0].size))])
    table = np.column_stack([test.labels[:50], test.pixels[:50].reshape(50, -1)])
    np.savetxt(folder / "fashion.csv", table, "%d", ",", header=header, comments="")


def make_int8(training: Images, test: Images, folder: Path) -> None:
    network = Relu([784, 32, 24, 10], radius=3 / 255)
    lead = train("model", network, training, test, epochs=12)
    calibration = training.real()[:1000]
    layers, units = network.int8_layers(calibration)
    model = Model(
        "An int8 classifier of Fashion-MNIST.",
        {"eps": "2"},
        f"int8 shape 28 28\n  quantiser {PIXEL} -128\n  units {PIXEL} -128",
        f"int8\n  quantiser {units}",
        layers,
    )
    chosen = clearest(lead, test)
    model.write(folder / "model.qnn", test.pixels[chosen].astype(int) - 128, test.labels[chosen])
    write_tflite(network, calibration, test, folder)


def quantised_model(network: Quantised, side: int, eps: int) -> Model:
    return Model(
        f"A {network.bits}-bit classifier of Fashion-MNIST.",
        {"eps": str(eps)},
        f"uint8 shape {side} {side}\n  quantiser {PIXEL} 0",
        "int32",
        network.layers(),
    )


def make_binarized(training: Images, test: Images, folder: Path) -> None:
    network = Quantised([784, 32, 32, 10], bits=1)
    train("binarized", network, training, test, epochs=10)
    model = quantised_model(network, 28, eps=1)
    model.write(folder / "binarized.qnn", test.pixels[:SAMPLES], test.labels[:SAMPLES])


def make_ablation(training: Images, test: Images, folder: Path) -> None:
    training, test = training.halved(), test.halved()
    sizes = [196, 24, 16, 10]
    models = {}
    clear = np.ones(len(test.labels), bool)
    for bits in (1, 2, 4, 8):
        quantised = Quantised(sizes, bits)
        clear &= train(f"{bits}bit", quantised, training, test, epochs=8) > CLEAR_LEAD
        models[f"{bits}bit"] = quantised_model(quantised, 14, eps=2)
    for name, l1 in (("relu", 0), ("relu_l1", 3e-4)):
        network = Relu(sizes, l1)
        clear &= train(name, network, training, test, epochs=8) > CLEAR_LEAD
        network.prune(0.005 if l1 else 0)
        models[name] = Model(
            f"A float classifier of Fashion-MNIST{', trained with an L1 penalty' if l1 else ''}.",
            {"eps": "2/255real"},
            "float32 shape 14 14\n  range 0 1",
            "float32",
            network.float_layers(training.real()[:1000]),
        )
    chosen = np.flatnonzero(clear)[:SAMPLES]
    (folder / "ablation").mkdir(exist_ok=True)
    for name, model in models.items():
        samples = test.real() if name.startswith("relu") else test.pixels
        model.write(folder / "ablation" / f"{name}.qnn", samples[chosen], test.labels[chosen])


def main() -> None:
    makers = {"int8": make_int8, "binarized": make_binarized, "ablation": make_ablation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=makers, help="make one group of models")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[2] / "models")
    arguments = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.experimental.enable_op_determinism()
    training, test = Images.read(arguments.data, "train"), Images.read(arguments.data, "t10k")
    arguments.output.mkdir(exist_ok=True)
    for name in [arguments.only] if arguments.only else makers:
        makers[name](training, test, arguments.output)


if __name__ == "__main__":
    main()
