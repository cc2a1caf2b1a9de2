"""Trains the two networks that docs/optimize.md optimises over, on simulated data.

Run it with the folder to write to. It needs NumPy alone, and takes a few seconds.
"""

import sys
from pathlib import Path

import numpy as np
from qnn_text import Array, Layer, layer_lines, row

LENGTH, WINDOW, FILTERS = 12, 5, 6
MOTIFS = ["TGACT", "GGGCG"]
BASES = "ACGT"


class Adam:
    def __init__(self, parameters: list[Array], rate: float) -> None:
        self.parameters, self.rate, self.steps = parameters, rate, 0
        self.moments = [(np.zeros_like(p), np.zeros_like(p)) for p in parameters]

    def step(self, gradients: list[Array]) -> None:
        self.steps += 1
        rate = self.rate * np.sqrt(1 - 0.999**self.steps) / (1 - 0.9**self.steps)
        for value, gradient, (mean, square) in zip(
            self.parameters, gradients, self.moments, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            value -= rate * mean / (np.sqrt(square) + 1e-8)


def forward(weights: list[Array], inputs: Array) -> list[Array]:
    """The input and each layer's result. Weights and biases alternate."""
    values = [inputs]
    for k in range(0, len(weights), 2):
        total = values[-1] @ weights[k] + weights[k + 1]
        values.append(np.maximum(total, 0) if k + 2 < len(weights) else total)
    return values


def backward(weights: list[Array], values: list[Array], error: Array) -> tuple[list[Array], Array]:
    """The gradients of the weights, and that of the input."""
    gradients: list[Array] = []
    for k in reversed(range(len(weights) // 2)):
        gradients[:0] = [values[k].T @ error, error.sum(0)]
        error = error @ weights[2 * k].T * (values[k] > 0 if k else 1)
    return gradients, error


def initial(random: np.random.Generator, widths: list[int]) -> list[Array]:
    weights: list[Array] = []
    for inputs, outputs in zip(widths, widths[1:], strict=False):
        weights += [random.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), np.zeros(outputs)]
    return weights


def dense_lines(weights: list[Array], source: str) -> list[str]:
    lines = []
    for k in range(1, len(weights) // 2 + 1):
        last = 2 * k == len(weights)
        matrix, bias = (np.round(w, 3).astype(np.float32) for w in weights[2 * k - 2 : 2 * k])
        result = "score" if last else f"hidden{k}"
        lines += layer_lines(Layer(matrix.T, bias, [] if last else ["relu"]), k, source, result)
        source = result
    return [*lines, "", "output score float32", "", "end", ""]


def q_network(random: np.random.Generator) -> list[str]:
    """Fitted Q-iteration for a puck that two thrusters steer to the origin against a current."""
    weights = initial(random, [6, 24, 24, 1])
    adam = Adam(weights, 0.003)
    target = [w.copy() for w in weights]
    choices = np.array([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)], float)
    for step in range(6000):
        batch = random.uniform(-1, 1, (128, 6))
        velocity = np.clip(0.8 * batch[:, 2:4] + 0.5 * batch[:, 4:] + [0.1, 0], -1, 1)
        position = np.clip(batch[:, :2] + 0.4 * velocity, -1, 1)
        reward = -(position**2).sum(1) - 0.3 * (batch[:, 4:] ** 2).sum(1)
        after = np.hstack(
            [np.hstack([position, velocity]).repeat(9, 0), np.tile(choices, (128, 1))]
        )
        future = forward(target, after)[-1].reshape(128, 9).max(1)
        values = forward(weights, batch)
        error = (values[-1] - (reward + 0.7 * future)[:, None]) / 128
        adam.step(backward(weights, values, error)[0])
        if step % 300 == 299:
            target = [w.copy() for w in weights]
    return [
        "# The value of thrust (x[4], x[5]) at position (x[0], x[1]) and velocity (x[2], x[3]).",
        "# See models/README.md.",
        "qnn 1",
        "",
        "input x float32 shape 6 range -1 1",
        *dense_lines(weights, "x"),
    ]


def binding_network(random: np.random.Generator) -> list[str]:
    """A convolution, a maximum over positions and a dense layer, fitted to two made-up motifs."""
    motifs = np.array([np.eye(4)[[BASES.index(base) for base in m]].ravel() for m in MOTIFS]).T
    filters = initial(random, [4 * WINDOW, FILTERS])
    weights = initial(random, [FILTERS, 8, 1])
    adam = Adam(filters + weights, 0.01)
    for _ in range(3000):
        bases = np.eye(4)[random.integers(0, 4, (128, LENGTH))]
        windows = np.stack(
            [bases[:, k : k + WINDOW].reshape(128, -1) for k in range(LENGTH - WINDOW + 1)], 1
        )
        affinity = 2.0 ** ((windows @ motifs).max(1) - WINDOW) @ [3, 2]
        sums = windows @ filters[0] + filters[1]
        pooled = np.maximum(sums.max(1), 0)
        values = forward(weights, pooled)
        gradients, error = backward(weights, values, (values[-1] - affinity[:, None]) / 128)
        error = error * (pooled > 0)
        chosen = np.take_along_axis(windows, sums.argmax(1)[:, :, None], 1)
        adam.step([np.einsum("bfw,bf->wf", chosen, error), error.sum(0), *gradients])
    kernel, bias = (np.round(w, 3).astype(np.float32) for w in filters)
    cells = LENGTH - WINDOW + 1
    return [
        f"# How strongly {LENGTH} bases, each one-hot in the order {BASES}, bind a protein.",
        "# See models/README.md.",
        "qnn 1",
        "",
        f"input bases float32 shape {LENGTH} 4",
        "",
        f"sum matches real {cells * FILTERS}",
        f"  conv bases image 1 {LENGTH} 4 kernel 1 {WINDOW}",
        *(f"    {row(one)}" for one in kernel.T),
        f"  bias {row(bias)}",
        "",
        "map active matches relu",
        f"max strongest active image 1 {cells} {FILTERS} kernel 1 {cells}",
        *dense_lines(weights, "strongest"),
    ]


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "models")
    (folder / "q_network.qnn").write_text("\n".join(q_network(np.random.default_rng(1))))
    (folder / "binding.qnn").write_text("\n".join(binding_network(np.random.default_rng(2))))


if __name__ == "__main__":
    main()
