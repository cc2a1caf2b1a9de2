#!/usr/bin/env python3
"""Audits and exact regions on the MLPerf Tiny models, in CPU time on one core.

`--pixels 1 --eps 2` is set beside three ways of evaluating each candidate in full: the same command
with `--engine enumerate --incremental off`, the bare batched evaluator on as many rows, and
TensorFlow Lite's default interpreter on as many rows. The last two are charged for evaluation only.
"""

import argparse
import math
import time
from pathlib import Path
from typing import Any

import common
import evaluate
import numpy as np

MODELS = ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]
TURNS = 3


def model_file(name: str) -> Path:
    return common.corpus("tflite", f"{name}.tflite")


def samples(name: str) -> Path:
    return common.corpus("tflite", f"{name}.x.npy")


def verify(name: str, rows: int, *options: object) -> common.Run:
    question = ["--inputs", samples(name), "--select", f"0:{rows}", "--jobs", 1, "--timeout", 600]
    return common.run_json(model_file(name), *question, *options)


def verdicts(run: common.Run) -> str:
    counts = {
        key: run.summary[key] for key in ("verified", "falsified", "misclassified", "unknown")
    }
    return ", ".join(f"{count} {key}" for key, count in counts.items() if count)


def row_seconds(job: evaluate.Job) -> float:
    call, rows = job
    best = math.inf
    for _ in range(20):
        start = time.process_time()
        call()
        best = min(best, time.process_time() - start)
    return best / rows


def pixels_row(name: str, rows: int, interpreter_class: Any) -> list[object]:
    region = ["--pixels", 1, "--eps", 2]
    ours = verify(name, rows, *region)
    full = verify(name, rows, *region, "--engine", "enumerate", "--incremental", "off")
    for mine, other in zip(ours.queries, full.queries, strict=True):
        assert mine["verdict"] == other["verdict"]
        assert mine["verdict"] != "verified" or mine["margin"] == other["margin"]
    candidates = sum(query.get("evaluations", 0) for query in full.queries)
    inputs = np.load(samples(name))
    outputs = np.load(common.corpus("tflite", f"{name}.y.npy"))
    batch = evaluate.repeated(inputs, 48), evaluate.repeated(outputs, 48)
    bare = candidates * row_seconds(evaluate.Library(model_file(name)).job(*batch))
    job = evaluate.interpreter_job(interpreter_class, model_file(name), inputs[:1])
    assert job is not None
    theirs = candidates * row_seconds(job)
    seconds = ours.cpu_seconds
    ratios = [full.cpu_seconds / seconds, bare / seconds, theirs / seconds]
    return [name, verdicts(ours), f"{candidates // rows:,}", seconds / rows, *ratios]


def class_under(interpreter_class: Any, resolver: Any, content: bytes, sample: np.ndarray) -> int:
    interpreter = interpreter_class(model_content=content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
    interpreter.invoke()
    return int(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).argmax())


def flips_row(name: str, checks: int, interpreter_class: Any, resolver: Any) -> list[object]:
    """On the closest sample, checks listed flips and other bits of their weights in TFLite."""
    scores = np.sort(np.load(common.corpus("tflite", f"{name}.y.npy")).astype(float))
    leads = (scores[..., -1] - scores[..., -2]).ravel()
    row = int(np.where(leads > 0, leads, np.inf).argmin())
    question = ["--inputs", samples(name), "--select", row, "--runtime", "tflite-reference"]
    run = common.run_json("audit", model_file(name), "--bit-flips", *question, "--jobs", 1)
    total = run.records("flips")[0]
    listed = {(flip["offset"], flip["mask"]): flip["class"] for flip in run.records("flip")}
    sample = np.load(samples(name))[row : row + 1]
    chosen = list(listed)[:: max(len(listed) // checks, 1)][:checks]
    chosen += [(offset, 1 << k % 8) for k, (offset, _) in enumerate(chosen)]
    for offset, mask in chosen:
        content = bytearray(model_file(name).read_bytes())
        content[offset] ^= mask
        found = class_under(interpreter_class, resolver, bytes(content), sample)
        assert found == listed.get((offset, mask), total["class"]), (name, offset, mask)
    counts = [f"{total[key]:,}" for key in ("tried", "evaluations", "changed")]
    return [name, *counts, run.cpu_seconds, len(chosen)]


def overview_row(name: str, rows: int) -> list[object]:
    audits = [common.run_json("audit", model_file(name), "--jobs", 1) for _ in range(TURNS)]
    summary = audits[0].summary
    shifted = verify(name, rows, "--brightness", 8)
    safe = f"{summary['impossible']} of {len(audits[0].records('layer'))}"
    seconds = min(audit.cpu_seconds for audit in audits)
    return [
        name,
        seconds,
        safe,
        summary["safe_bits"],
        shifted.cpu_seconds / rows,
        verdicts(shifted),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rows", type=int, default=2, help="samples for --pixels; more on kws")
    parser.add_argument("--flips", nargs="*", default=["fashion_cnn_int8", *MODELS[:2]])
    parser.add_argument("--checks", type=int, default=40, help="flips to replay in TFLite")
    options = parser.parse_args()
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    print(f"{common.hardware()}. CPU seconds of the whole process, on one core.\n")
    header = ["model", "audit", "sums that cannot overflow", "safe bits"]
    header += ["`--brightness 8`, a sample", "verdicts"]
    print(common.table(header, [overview_row(name, 8) for name in options.models]), end="\n\n")
    header = ["model", "verdicts", "candidates", "`--pixels 1 --eps 2`, a sample"]
    header += ["speed-up over `--incremental off`", "over the bare evaluator", "over TFLite"]
    counts = {"kws_ref_model": 50, "pretrainedResnet_quant": options.rows}
    names = [name for name in options.models if name in counts]
    print(common.table(header, [pixels_row(name, counts[name], Interpreter) for name in names]))
    header = ["model", "bit flips", "evaluated", "change the class", "seconds", "agree with TFLite"]
    resolver = OpResolverType.BUILTIN_REF
    flips = [flips_row(name, options.checks, Interpreter, resolver) for name in options.flips]
    print("\n" + common.table(header, flips))


if __name__ == "__main__":
    main()
