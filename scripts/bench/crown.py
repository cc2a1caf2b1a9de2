"""auto_LiRPA's CROWN on one thread, for relaxations.py. It needs PyTorch, onnx and auto_LiRPA.

    crown.py NET.onnx DATA_PREFIX EPS FIRST

Prints the images proved, and the CPU seconds of the bounds alone, after a first call to warm up.
Like qverify it bounds only the images that the network gets right.
"""

import importlib
import sys
import time
from typing import Any

# By name, so that the scripts can be type-checked where these are not installed.
numpy, onnx, torch, lirpa = map(importlib.import_module, ("numpy", "onnx", "torch", "auto_LiRPA"))


def load(path: str) -> tuple[Any, list[int], Any, Any]:
    """The layers of an ERAN network, the shape of its input, and the mean and deviation."""
    graph = onnx.load(path).graph
    known = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
    shape = [1] + [axis.dim_value for axis in graph.input[0].type.tensor_type.shape.dim[1:]]
    normal = {"Sub": 0.0, "Div": 1.0}
    layers = []
    for node in graph.node:
        given = [known[name] for name in node.input[1:]]
        if node.op_type in normal:
            normal[node.op_type] = given[0]
            continue
        if node.op_type == "Conv":
            stride = next(a.ints[0] for a in node.attribute if a.name == "strides")
            filters, channels, kernel, _ = given[0].shape
            layer = torch.nn.Conv2d(channels, filters, kernel, stride)
        elif node.op_type == "Gemm":
            layer = torch.nn.Linear(*reversed(given[0].shape))
        else:
            layer = {"Relu": torch.nn.ReLU, "Flatten": torch.nn.Flatten}[node.op_type]()
        if given:
            layer.weight.data, layer.bias.data = given
        layers.append(layer)
    return torch.nn.Sequential(*layers).eval(), shape, normal["Sub"], normal["Div"]


def main() -> None:
    path, data, eps, first = sys.argv[1], sys.argv[2], float(sys.argv[3]), int(sys.argv[4])
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    network, shape, mean, deviation = load(path)
    bounded = lirpa.BoundedModule(network, torch.zeros(shape))
    images = numpy.load(f"{data}_x.npy")
    labels = numpy.load(f"{data}_y.npy")
    proved = 0
    seconds = 0.0
    for turn, index in enumerate([0, *range(first)]):
        image = torch.tensor(images[index]).reshape(shape) / 255
        label = int(labels[index])
        middle, lower, upper = (
            ((image + d).clamp(0, 1) - mean) / deviation for d in (0, -eps, eps)
        )
        scores = network(middle)
        if turn and int(scores.argmax()) != label:
            continue
        unit = torch.eye(scores.shape[1])
        rows = (unit[label] - unit[torch.arange(len(unit)) != label])[None]
        box = lirpa.PerturbationLpNorm(norm=float("inf"), x_L=lower, x_U=upper)
        start = time.process_time()
        bound, _ = bounded.compute_bounds(
            x=(lirpa.BoundedTensor(middle, box),), C=rows, method="CROWN", bound_upper=False
        )
        if turn:
            seconds += time.process_time() - start
            proved += bool(bound.min() > 0)
    print(proved, seconds)


if __name__ == "__main__":
    main()
