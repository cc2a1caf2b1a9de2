#!/usr/bin/env python3
"""Exact evaluation beside TensorFlow Lite's default interpreter (XNNPACK), on one thread.

Each figure is the best of several short turns, taken in rotation so that all see the same machine.
TensorFlow Lite is charged for `invoke` alone, on inputs that are already in its tensor, less the
time of invoking a model of a few neurons, which is mostly Python's. Ours are charged for the call.
"""

import argparse
import ctypes
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import common
import numpy as np

MODELS = ["fashion_mlp_int8", "fashion_mlp3_int8", "fashion_mlp_uint8io", "fashion_mlp_floatio"]
MODELS += [
    "fashion_mlp_16x8",
    "fashion_mlp_float",
    "fashion_cnn_dynbatch_int8",
    "fashion_cnn_float",
]
MODELS += ["fashion_dscnn_int8", "ad01_int8", "kws_ref_model", "pretrainedResnet_quant"]
MODELS += ["str_ww_ref_model", "vww_96_int8"]
BATCHES = [8, 48, 192, 768]
BATCH_BYTES = 1 << 20
FILE_BYTES = 1 << 26
TURNS = 8
TURN_SECONDS = 0.01

Job = tuple[Callable[[], object], int]  # a call, and the rows that it evaluates


class Library:
    """One model behind the C interface."""

    def __init__(self, model: Path) -> None:
        self.api = api = ctypes.CDLL(str(common.library()))
        api.qverify_new.restype = ctypes.c_void_p
        api.qverify_error.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p(api.qverify_new())
        self.check(api.qverify_load(self.handle, bytes(model)))

    def check(self, status: int) -> None:
        if status:
            raise SystemExit(self.api.qverify_error(self.handle).decode())

    def job(self, inputs: np.ndarray, expected: np.ndarray, tolerance: float | None = 1e-4) -> Job:
        """A call on arrays of doubles or of the model's types, once it has given `expected`.
        Without a tolerance, that only gives the outputs' shape and type."""
        run = self.api.qverify_run if inputs.dtype == np.float64 else self.api.qverify_run_packed
        outputs = np.zeros_like(expected)
        source, result = (array.ctypes.data_as(ctypes.c_void_p) for array in (inputs, outputs))
        call = partial(run, self.handle, source, ctypes.c_size_t(len(inputs)), result)
        self.check(call())
        if tolerance is not None:
            np.testing.assert_allclose(outputs, expected, rtol=0, atol=tolerance)
        return call, len(inputs)


def repeated(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.arange(count) % len(rows)]


def interpreter_job(interpreter_class: Any, model: Path, inputs: np.ndarray) -> Job | None:
    """None if the model does not take a batch of this size."""
    interpreter = interpreter_class(str(model), num_threads=1)
    port = interpreter.get_input_details()[0]
    try:
        interpreter.resize_tensor_input(port["index"], inputs.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(port["index"], inputs)
        interpreter.invoke()
    except (RuntimeError, ValueError):
        return None
    outputs = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    return (interpreter.invoke, len(inputs)) if len(outputs) == len(inputs) else None


def best_seconds(jobs: list[Job]) -> list[float]:
    """For one call of each."""
    best = [math.inf] * len(jobs)
    for _ in range(TURNS):
        for k, (call, rows) in enumerate(jobs):
            calls = range(max(1, 16 // rows))
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                for _ in calls:
                    call()
                best[k] = min(best[k], (time.perf_counter() - start) / len(calls))
    return best


def program_seconds(model: Path, samples: np.ndarray) -> float:
    """For one row, from the start of the process to its end: the model and both files included."""
    count = FILE_BYTES // samples[0].nbytes
    with TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "x.npy"), Path(folder, "y.npy")
        np.save(inputs, repeated(samples, count))
        words = ["run", model, "--inputs", inputs, "--output", outputs, "--jobs", 1]
        return min(common.run(*words).cpu_seconds for _ in range(3)) / count


def load(name: str) -> tuple[Path, np.ndarray, np.ndarray]:
    model = common.corpus("tflite", name + ".tflite")
    return model, np.load(model.with_suffix(".x.npy")), np.load(model.with_suffix(".y.npy"))


def compare(interpreter_class: Any, name: str, idle: Job) -> list[object]:
    model, samples, expected = load(name)
    sizes = [size for size in BATCHES if size * samples[0].nbytes <= BATCH_BYTES] or BATCHES[:1]
    candidates = (
        interpreter_job(interpreter_class, model, repeated(samples, n)) for n in [1, *sizes]
    )
    theirs = [job for job in candidates if job]
    library = Library(model)
    batches = [(repeated(samples, size), repeated(expected, size)) for size in sizes]
    packed = [library.job(x, y) for x, y in batches]
    doubles = [library.job(x.astype(float), y.astype(float)) for x, y in batches]

    jobs = [*theirs, *packed, *doubles]
    overhead, *calls = best_seconds([idle, *jobs])
    seconds = dict(zip(jobs, calls, strict=True))
    peer = [(seconds[job] - overhead) / job[1] for job in theirs]
    ours, widened = (min(seconds[job] / job[1] for job in group) for group in (packed, doubles))
    times = [peer[0], min(peer), ours, widened, program_seconds(model, samples)]
    return [name, *(1e6 * t for t in times), peer[0] / ours, min(peer) / ours]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names in the corpus")
    parser.add_argument("--litert", action="store_true", help="take the interpreter from LiteRT")
    options = parser.parse_args()
    if options.litert:
        import ai_edge_litert.interpreter

        peer, interpreter_class = ai_edge_litert, ai_edge_litert.interpreter.Interpreter
    else:
        import tensorflow

        peer, interpreter_class = tensorflow, tensorflow.lite.Interpreter
    tiny, samples, _ = load("hello_world_int8")
    idle = interpreter_job(interpreter_class, tiny, samples[:1])
    assert idle
    rows = [compare(interpreter_class, name, idle) for name in options.models]
    print(f"{common.hardware()}; {peer.__name__} {peer.__version__}. Microseconds for a row.\n")
    header = ["model", "TFLite, one row", "TFLite, best batch", "`qverify_run_packed`"]
    header += ["`qverify_run`", "`qverify run`", "speed-up over one row", "over best batch"]
    print(common.table(header, rows))


if __name__ == "__main__":
    main()
