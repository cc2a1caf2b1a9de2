"""Small dense classifiers: how each kind is trained, and its layers as they are deployed."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf
from qnn_text import Array, Layer, number

Tensor = Any
BATCH = 250
CENTRE = 0.3  # about the mean of a pixel, from 0 to 1


def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, scores))


def straight_through(smooth: Tensor, rounded: Tensor) -> Tensor:
    return smooth + tf.stop_gradient(rounded - smooth)


def rescale(factor: float, zero: int, low: int, high: int) -> str:
    fraction, exponent = math.frexp(factor)
    multiplier = min(round(fraction * 2**31), 2**31 - 1)
    offset = f" zero {zero}" if zero else ""
    return f"rescale-double {multiplier} {exponent}{offset} clamp {low} {high}"


class Network:
    """Takes rows of pixels from 0 to 1."""

    rate = 0.004

    def __init__(self, sizes: list[int], spread: float | None = None) -> None:
        self.random = np.random.default_rng(0)
        self.weights = []
        for inputs, outputs in pairwise(sizes):
            limit = spread or math.sqrt(3 / inputs)
            initial = self.random.uniform(-limit, limit, (inputs, outputs))
            self.weights.append(tf.Variable(initial.astype(np.float32)))
        self.biases = [tf.Variable(tf.zeros(size)) for size in sizes[1:]]
        self.variables = self.weights + self.biases

    def scores(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, x: Tensor, labels: Tensor, progress: Tensor) -> Tensor:
        del progress
        return cross_entropy(self.scores(x), labels)

    def constrain(self) -> None:
        """Runs after each step."""
        return

    def train(self, images: Array, labels: Array, epochs: int) -> None:
        batches = len(images) // BATCH
        schedule = tf.keras.optimizers.schedules.CosineDecay(self.rate, epochs * batches)
        optimiser = tf.keras.optimizers.Adam(schedule)
        optimiser.build(self.variables)

        def epoch(x: Tensor, y: Tensor, order: Tensor) -> None:
            for batch in order:
                progress = tf.cast(optimiser.iterations, tf.float32) / (epochs * batches)
                with tf.GradientTape() as tape:
                    loss = self.loss(tf.gather(x, batch), tf.gather(y, batch), progress)
                optimiser.apply(tape.gradient(loss, self.variables), self.variables)
                self.constrain()

        compiled = tf.function(epoch)
        data = tf.constant(images), tf.constant(labels, tf.int32)
        for _ in range(epochs):
            compiled(*data, self.random.permutation(len(images)).reshape(batches, BATCH))

    def lead(self, images: Array, labels: Array) -> Array:
        """How far the score of each image's label lies above every other."""
        scores = np.asarray(self.scores(images))
        own = np.eye(scores.shape[1], dtype=bool)[labels]
        return np.asarray(scores[own] - np.where(own, -np.inf, scores).max(axis=1))


class Relu(Network):
    """Float ReLU layers. `l1` weighs a penalty on the weights, and a `radius` trains against the
    interval bounds on a ball (Gowal and others, 2018), which makes proofs easy."""

    def __init__(self, sizes: list[int], l1: float = 0, radius: float = 0) -> None:
        super().__init__(sizes)
        self.l1, self.radius = l1, radius

    def activations(self, x: Tensor) -> list[Tensor]:
        values = [x]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            total = values[-1] @ weights + bias
            values.append(total if bias is self.biases[-1] else tf.nn.relu(total))
        return values[1:]

    def scores(self, x: Tensor) -> Tensor:
        return self.activations(x)[-1]

    def worst_scores(self, x: Tensor, labels: Tensor, radius: Tensor) -> Tensor:
        lower, upper = tf.maximum(x - radius, 0), tf.minimum(x + radius, 1)
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            middle = (lower + upper) / 2 @ weights + bias
            reach = (upper - lower) / 2 @ tf.abs(weights)
            lower, upper = tf.nn.relu(middle - reach), tf.nn.relu(middle + reach)
        last = self.weights[-1]
        gaps = tf.abs(last - tf.gather(tf.transpose(last), labels)[:, :, None])
        reach = tf.einsum("bi,bij->bj", (upper - lower) / 2, gaps)
        return (lower + upper) / 2 @ last + self.biases[-1] + reach

    def loss(self, x: Tensor, labels: Tensor, progress: Tensor) -> Tensor:
        loss = cross_entropy(self.scores(x), labels)
        if self.radius:
            radius = self.radius * tf.minimum(3 * progress, 1)
            loss = (loss + cross_entropy(self.worst_scores(x, labels, radius), labels)) / 2
        return loss + self.l1 * tf.add_n([tf.reduce_sum(tf.abs(w)) for w in self.weights])

    def prune(self, least: float) -> None:
        for weights in self.weights:
            weights.assign(tf.where(tf.abs(weights) < least, 0.0, weights))

    def float_layers(self, calibration: Array) -> list[Layer]:
        layers = []
        for weights, bias, seen in zip(
            self.weights, self.biases, self.activations(calibration), strict=True
        ):
            tables = [] if bias is self.biases[-1] else [f"seen 0 {number(np.max(seen))}", "relu"]
            layers.append(Layer(weights.numpy().T, bias.numpy(), tables))
        return layers

    def int8_layers(self, calibration: Array) -> tuple[list[Layer], str]:
        """By TFLite's scheme. Also gives the scale and zero point of the scores."""
        layers = []
        scale, zero, units = 1 / 255, -128, ""
        for weights, bias, seen in zip(
            self.weights, self.biases, self.activations(calibration), strict=True
        ):
            rows = weights.numpy().T.astype(np.float64)
            steps = np.abs(rows).max(axis=1) / 127
            least, most = min(float(np.min(seen)), 0), float(np.max(seen))
            next_scale = float(np.float32((most - least) / 255))
            next_zero = round(-128 - least / next_scale)
            units = f"{number(next_scale)} {next_zero}"
            tables = [rescale(scale * step / next_scale, next_zero, -128, 127) for step in steps]
            whole = np.rint(rows / steps[:, None]).astype(int)
            offsets = np.rint(bias.numpy() / (scale * steps)).astype(int)
            layers.append(Layer(whole, offsets, [f"units {units}", *tables], zero))
            scale, zero = next_scale, next_zero
        return layers, units


class Quantised(Network):
    """Trained with its weights and hidden activations rounded to `bits`; 1 gives signs.

    Each neuron learns a gain. The scores share one, so that their sums can be compared as they are.
    """

    rate = 0.02

    def __init__(self, sizes: list[int], bits: int) -> None:
        super().__init__(sizes, spread=0.6)
        self.bits = bits
        self.largest_weight = max(2 ** (bits - 1) - 1, 1)
        self.largest_level = 2**bits - 1
        self.gains = [
            tf.Variable(tf.fill([outputs], -0.5 * math.log(inputs)))
            for inputs, outputs in pairwise(sizes[:-1])
        ] + [tf.Variable(tf.zeros([1]))]
        self.variables += self.gains

    def constrain(self) -> None:
        for weights in self.weights:
            weights.assign(tf.clip_by_value(weights, -1, 1))

    def whole(self, weights: Tensor) -> Tensor:
        if self.bits == 1:
            return tf.where(weights >= 0, 1.0, -1.0)
        return tf.round(weights * self.largest_weight)

    def activate(self, total: Tensor) -> Tensor:
        if self.bits == 1:
            return straight_through(tf.clip_by_value(total, -1, 1), self.whole(total))
        smooth = tf.clip_by_value(total + 0.5, 0, 1)
        return straight_through(smooth, tf.round(smooth * self.largest_level) / self.largest_level)

    def scores(self, x: Tensor) -> Tensor:
        x -= CENTRE
        for weights, bias, gain in zip(self.weights, self.biases, self.gains, strict=True):
            rounded = straight_through(weights, self.whole(weights) / self.largest_weight)
            x = x @ rounded * tf.exp(gain) + bias
            x = x if bias is self.biases[-1] else self.activate(x)
        return x

    def layers(self) -> list[Layer]:
        """For pixels from 0 to 255."""
        layers = []
        levels, centre = 255, 255 * CENTRE
        for weights, bias, gain in zip(self.weights, self.biases, self.gains, strict=True):
            whole = self.whole(weights).numpy().T.astype(int)
            unit = np.exp(gain.numpy().astype(np.float64)) / (self.largest_weight * levels)
            offset = bias.numpy() / unit - centre * whole.sum(axis=1)
            if bias is self.biases[-1]:
                offset, tables = np.rint(offset), []
            elif self.bits == 1:
                offset, tables = np.floor(offset), ["sign"]
            else:
                top = self.largest_level
                offset = np.rint(offset + 0.5 / unit)
                tables = [rescale(step * top, 0, 0, top) for step in unit]
            layers.append(Layer(whole, offset.astype(int), tables))
            levels, centre = self.largest_level, 0
        return layers
