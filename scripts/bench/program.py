#!/usr/bin/env python3
"""What the program costs around its engines: start-up, each query, memory and workers."""

import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import common

STARTS = 30
LIMIT = 1  # seconds
TINY = ["kws_ref_model", "pretrainedResnet_quant", "str_ww_ref_model", "vww_96_int8"]
TINY += ["micro_speech_quantized", "person_detect"]


def start_up() -> list[list[object]]:
    """From process start to exit, beside a program that does nothing."""
    model = common.ROOT / "models/model.qnn"
    commands: dict[str, list[object]] = {
        "`true`": ["true"],
        "one query at eps 0": [common.program(), model, "--select", 0, "--eps", 0],
    }
    rows: list[list[object]] = []
    for name, command in commands.items():
        runs = [common.measure(command) for _ in range(STARTS)]
        clock = statistics.median(run.seconds for run in runs)
        cpu = statistics.median(run.cpu_seconds for run in runs)
        rows.append([name, 1e3 * clock, 1e3 * cpu])
    return rows


def overhead() -> list[list[object]]:
    """Queries that intervals settle on a network of two inputs, so that little else is measured."""
    rows: list[list[object]] = []
    with TemporaryDirectory() as folder:
        model, samples = Path(folder, "model.qnn"), Path(folder, "x.csv")
        model.write_text("qnn 1\ninput x int8 shape 2\noutput x int8\nend\n")
        samples.write_text("100,0\n" * 10_000)
        for radii in (2, 20):
            eps = ",".join(map(str, range(radii)))
            words = [model, "--inputs", samples, "--eps", eps, "--jobs", 1]
            table, records = common.run(*words), common.run_json(*words)
            count = records.summary["verified"]
            costs = [1e6 * run.cpu_seconds / count for run in (table, records)]
            rows.append([f"{count:,}", *costs])
    return rows


def limits() -> list[list[object]]:
    rows: list[list[object]] = []
    for name in TINY:
        model, samples = (common.corpus("tflite", name + end) for end in (".tflite", ".x.npy"))
        words = [model, "--inputs", samples, "--select", 0, "--eps", 1, "--jobs", 1]
        run = common.run_json(*words, "--timeout", LIMIT)
        query = run.queries[0]
        rows.append([name, query["verdict"], float(query["seconds"]), run.seconds, run.peak_mib])
    return rows


def workers() -> list[list[object]]:
    """Seconds on the clock with one worker and with two, the least of three runs. Each single query
    is the slowest proof among the first 100 samples or the instances of its set."""

    def fashion(name: str, *options: object) -> list[object]:
        model, samples = (common.corpus("tflite", name + end) for end in (".tflite", ".x.npy"))
        return [model, "--inputs", samples, *options]

    deep, images = common.corpus("float", "mnist_6x100.onnx"), common.corpus("data", "mnist_x.npy")
    mnist = [deep, "--inputs", images, "--scale", "1/255", "--range", "0:1", "--eps", 0.026]
    acas = common.corpus("vnncomp", "acasxu")
    few = [acas / "ACASXU_run2a_3_3_batch_2000.onnx", "--vnnlib", acas / "prop_2.vnnlib"]
    digits = common.corpus("fixedpoint", "samples_mnist")
    fixed = [common.corpus("fixedpoint", "mnist_100_q6", "model.onnx"), *common.FIXED_POINT]
    fixed += ["--inputs", digits / "x.npy", "--labels", digits / "label.npy", "--eps", 10]
    jobs: dict[str, list[object]] = {
        "1,000 images, `deeppoly`": [*mnist, "--engine", "deeppoly"],
        "500 queries, `auto`": fashion("fashion_mlp_float", "--eps", "0.004,0.008,0.016,0.03,0.06"),
        "one query, int8": fashion("fashion_mlp3_int8", "--eps", 8, "--select", 32),
        "one query, 6 bits": [*fixed, "--select", 87],
        "one query, float": [*mnist, "--select", 57],
        "one query, ACAS Xu": few,
    }
    rows: list[list[object]] = []
    for name, words in jobs.items():
        one, two = (min(common.run(*words, "--jobs", n).seconds for _ in range(3)) for n in (1, 2))
        rows.append([name, one, two, one / two])
    return rows


def main() -> None:
    print(common.hardware(), end="\n\n")
    # A child's peak memory starts from this process's own, so measure it before that grows.
    header = [f"eps 1, limit {LIMIT} s", "verdict", "query s", "process s", "peak MiB"]
    print(common.table(header, limits()), end="\n\n")
    print(common.table(["command", "ms on the clock", "CPU ms"], start_up()), end="\n\n")
    header = ["queries", "CPU µs each, as a table", "CPU µs each, as JSON"]
    print(common.table(header, overhead()), end="\n\n")
    print(common.table(["job", "one worker, s", "two", "speed-up"], workers()))


if __name__ == "__main__":
    main()
