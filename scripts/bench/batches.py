#!/usr/bin/env python3
"""Time and peak memory of verify on some samples and on ten times as many. Needs GNU time."""

import argparse
import gzip
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import numpy as np

MODEL = common.ROOT / "models/fashion.tflite"
FORMATS = ["x.npy", "x.npy.gz", "x.npz", "x.csv"]


def write_samples(folder: Path, rows: int) -> None:
    samples = np.resize(np.load(common.ROOT / "models/fashion.x.npy"), (rows, 784))
    np.save(folder / "x.npy", samples)
    np.savez(folder / "x.npz", x=samples)
    with (folder / "x.npy").open("rb") as plain, gzip.open(folder / "x.npy.gz", "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)
    lines = [",".join(map(str, row)) + "\n" for row in samples[:50]]
    with (folder / "x.csv").open("w") as table:
        table.writelines(lines[row % len(lines)] for row in range(rows))


def measure(folder: Path, *arguments: object) -> tuple[float, float]:
    """CPU seconds and MiB. A child of Python would inherit its peak, so GNU time takes that."""
    peak = folder / "peak"
    command = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={peak}", common.program()]
    run = common.measure([*command, *arguments], common.FIRST_FAILURE)
    return run.cpu_seconds, int(peak.read_text()) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="the smaller number of samples")
    parser.add_argument("--formats", nargs="+", default=FORMATS, choices=FORMATS)
    arguments = parser.parse_args()

    figures: dict[str, list[tuple[float, float]]] = {}
    with TemporaryDirectory() as name:
        folder = Path(name)
        results = folder / "results.jsonl"
        for rows in (arguments.rows, 10 * arguments.rows):
            write_samples(folder, rows)
            question = ["--eps", "1", "--engine", "interval", "--jobs", "1", "--json", results]
            commands: dict[str, list[object]] = {
                f"`verify`, `{file}`": [MODEL, "--inputs", folder / file, *question]
                for file in arguments.formats
            }
            commands["`report`"] = ["report", results, "--output", folder / "report.html"]
            for title, command in commands.items():
                figures.setdefault(title, []).append(measure(folder, *command))
    header = ["Command", "CPU s", "at 10 times", "Ratio", "Peak MiB", "at 10 times"]
    lines = [[title, a[0], b[0], b[0] / a[0], a[1], b[1]] for title, (a, b) in figures.items()]
    print(f"{arguments.rows:,} and {10 * arguments.rows:,} samples on {common.hardware()}\n")
    print(common.table(header, lines))


if __name__ == "__main__":
    main()
