#!/usr/bin/env python3
"""Times every command and engine on the models of fresh.py, at the usual size and at ten times.

Times are CPU milliseconds on one core, of the whole process or of the calls into the library. Where
some queries stay open, their number follows in brackets.
"""

import argparse
import ctypes
import resource
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import common

TIMEOUT = 0.25  # seconds for a query
LEAST_SECONDS = 0.05  # a quicker run is repeated


@dataclass(frozen=True)
class Job:
    """`words` and `before` may hold {model}, {float}, {samples} and {out}, an empty folder."""

    name: str
    words: str
    rows: int = 0
    suffix: str = ".tflite"
    before: str = ""  # a command that is not timed
    call: str = ""  # the same through the library


def verify(name: str, options: str, rows: int, suffix: str = ".tflite") -> Job:
    eps = "" if "--eps" in options or "--brightness" in options else "--eps 1/255real"
    words = f"verify {{model}} {{samples}} {eps} --timeout {TIMEOUT} {options}"
    return Job(name, words, rows, suffix, call="verify")


def engine(name: str, rows: int, suffix: str = ".tflite", options: str = "") -> Job:
    kind = "float" if suffix == ".onnx" else "int8"
    return verify(f"`{name}`, {kind}", f"--engine {name} {options}", rows, suffix)


ASK = "{model} {samples} --eps 1 --timeout " + str(TIMEOUT)
QUICK = ASK + " --engine deeppoly,attack"
JOBS = [
    Job("read TFLite", "inspect {model}", call="load"),
    Job("read int8 ONNX", "inspect {model}", suffix="_int8.onnx", call="load"),
    Job("read float ONNX", "inspect {model}", suffix=".onnx", call="load"),
    Job("read .qnn", "inspect {out}/m.qnn", before="convert {model} {out}/m.qnn"),
    Job("`convert --bits 4`", "convert {model} {out}/m.qnn --bits 4"),
    Job("`run`", "run {model} {samples} --output {out}/y.npy", 2000),
    Job("`run`, float", "run {model} {samples} --output {out}/y.npy", 2000, ".onnx"),
    engine("interval", 1000),
    engine("deeppoly", 100),
    engine("deeppoly", 100, ".onnx"),
    engine("fastc2v", 10, ".onnx"),
    engine("lp", 2, ".onnx"),
    engine("optc2v", 2, ".onnx"),
    engine("attack", 4),
    engine("branch", 10),
    engine("refine", 10, ".onnx"),
    engine("mip", 3),
    engine("sat", 2, options="--bits 2"),
    engine("binary", 3, options="--bits 2"),
    engine("auto", 10),
    engine("auto", 10, ".onnx"),
    verify("`--pixels 1 --eps 2`", "--pixels 1 --eps 2", 10),
    verify("`--patch 2 --eps 8`", "--patch 2 --eps 8", 3),
    verify("`--brightness 8`", "--brightness 8", 100),
    verify("`--trust checked`", "--trust checked", 10),
    Job("`radius`", "radius {model} {samples} --timeout " + str(TIMEOUT), 2, call="radius"),
    Job("`optimize`", f"optimize {ASK}", 2, call="optimize"),
    Job("`compare` with 4 bits", f"compare {ASK} --other-bits 4", 3, call="compare"),
    Job("`audit`", "audit {model}", call="audit"),
    Job("`export`", "export {model} {samples} --eps 1 --output {out}/q.mps", 1),
    Job("write certificates", f"verify {QUICK} --certificates {{out}}/c", 20),
    Job(
        "`qverify-check`",
        "check {model} {out}/c/*",
        20,
        before=f"verify {QUICK} --certificates {{out}}/c",
    ),
    Job(
        "`report`",
        "report {out}/r.jsonl --output {out}/r.html",
        1000,
        before=f"verify {ASK} --engine interval --json {{out}}/r.jsonl",
    ),
    Job(
        "`merge`",
        "merge {out}/r.jsonl --output {out}/all.jsonl",
        1000,
        before=f"verify {ASK} --engine interval --shard 1/1 --json {{out}}/r.jsonl",
    ),
]


def words_of(job: Job, text: str, shape: str, folder: str) -> list[str]:
    def quoted(name: str) -> str:
        return shlex.quote(str(common.existing(common.FRESH / name, "run fresh.py")))

    count = 2_000 if job.rows <= 2_000 else 20_000
    samples = f"--inputs {quoted(f'x{count}.npy')} --labels {quoted(f'labels{count}.npy')}"
    samples += f" --scale 1/255 --select 0:{job.rows} --jobs 1"
    model = quoted(shape + job.suffix)
    words = shlex.split(text.format(model=model, samples=samples, out=shlex.quote(folder)))
    if words[-1].endswith("*"):
        words[-1:] = map(str, sorted(Path(words[-1]).parent.iterdir()))
    return words


def through_program(job: Job, shape: str) -> tuple[common.Run, str]:
    """The quickest of a few runs, and its open queries."""
    runs: list[common.Run] = []
    while sum(run.cpu_seconds for run in runs) < LEAST_SECONDS:
        with TemporaryDirectory() as folder:
            if job.before:
                common.run(*words_of(job, job.before, shape, folder))
            words = words_of(job, job.words, shape, folder)
            if words[0] == "check":
                runs.append(common.measure([common.BUILD / "qverify-check", *words[1:]]))
            else:
                runs.append((common.run_json if "--timeout" in words else common.run)(*words))
    best = min(runs, key=lambda run: run.cpu_seconds)
    left = sum(q.get("verdict") == "unknown" for q in best.queries) if "--timeout" in words else 0
    return best, f" ({left})" if left else ""


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def through_library(job: Job, shape: str) -> float:
    api = ctypes.CDLL(str(common.library()))
    api.qverify_new.restype = ctypes.c_void_p
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: 0)
    _, model, *options = (word.encode() for word in words_of(job, job.words, shape, ""))
    start = cpu_seconds()
    handle = ctypes.c_void_p(api.qverify_new())
    failed = api.qverify_load(handle, model)
    for name, value in zip(options[::2], options[1::2], strict=True):
        failed |= api.qverify_set(handle, name[2:], value)
    if job.call != "load":
        failed |= getattr(api, f"qverify_{job.call}")(handle, callback, None)
    api.qverify_free(handle)
    if failed:
        raise SystemExit(f"the library failed at {job.name}")
    return cpu_seconds() - start


def row_of(job: Job, shapes: Sequence[str]) -> list[object]:
    runs = [through_program(job, shape) for shape in shapes]
    cells: list[object] = [common.figure(1e3 * run.cpu_seconds) + left for run, left in runs]
    library = min(through_library(job, shapes[0]) for _ in range(2)) * 1e3 if job.call else ""
    growth: list[object] = ["", ""]
    if job.rows >= 20:
        more, _ = through_program(replace(job, rows=10 * job.rows), shapes[0])
        growth = [more.cpu_seconds / runs[0][0].cpu_seconds, more.peak_mib / runs[0][0].peak_mib]
    return [job.name, job.rows or "", *cells, library, *growth]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="parts of the names of the jobs to run")
    parser.add_argument("--shapes", default="usual,wide,deep,conv")
    arguments = parser.parse_args()
    shapes = arguments.shapes.split(",")
    header = ["job", "samples", *shapes, f"{shapes[0]}, library", "10x samples: time", "memory"]
    print(common.hardware(), common.table(header, []), sep="\n\n")
    for job in JOBS:
        if any(part in job.name for part in arguments.jobs or [""]):
            print(common.table([], [row_of(job, shapes)]).splitlines()[-1], flush=True)


if __name__ == "__main__":
    main()
