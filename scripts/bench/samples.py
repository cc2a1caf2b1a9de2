#!/usr/bin/env python3
"""Reading the 10,000 MNIST test images in each format, beside NumPy reading the same file."""

import gzip
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import common
import numpy as np

REPEATS = 3
MODEL = "qnn 1\ninput x float32 shape 784\nsum y real 2 sparse x\n0:1\n1:1\noutput y float32\nend\n"

Reader = Callable[[Path], np.ndarray]


def read_idx(path: Path) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), "u1", offset=16).reshape(-1, 784)


def write_files(folder: Path) -> list[tuple[str, Path, Reader]]:
    idx = common.corpus("data/mnist-t10k-images-idx3-ubyte.gz")
    pixels = read_idx(idx)
    np.save(folder / "x.npy", np.tile(pixels, (10, 1)).astype("f4"))
    np.savez_compressed(folder / "x.npz", x=pixels)
    np.savetxt(folder / "whole.csv", pixels, fmt="%d", delimiter=",")
    np.savetxt(folder / "real.csv", (pixels + 0.5) / 255.5, delimiter=",")
    return [
        ("`.npy`, float32, ten times over", folder / "x.npy", np.load),
        ("`.npz`, compressed", folder / "x.npz", lambda path: np.load(path)["x"]),
        ("IDX, gzipped", idx, read_idx),
        ("CSV, whole numbers", folder / "whole.csv", lambda p: np.loadtxt(p, "u1", delimiter=",")),
        ("CSV, 19 digits", folder / "real.csv", lambda path: np.loadtxt(path, delimiter=",")),
    ]


def numpy_seconds(read: Reader, path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main() -> None:
    rows: list[list[object]] = []
    with TemporaryDirectory() as name:
        model = Path(name, "model.qnn")
        model.write_text(MODEL)
        for form, path, read in write_files(Path(name)):
            words = ["run", model, "--inputs", path, "--scale", 1, "--select", 0]
            ours = min(common.run(*words).cpu_seconds for _ in range(REPEATS))
            theirs = min(numpy_seconds(read, path) for _ in range(REPEATS))
            rows.append(
                [form, path.stat().st_size / 2**20, 1e3 * ours, 1e3 * theirs, theirs / ours]
            )
    print(f"CPU time on {common.hardware()}, NumPy {np.__version__}.")
    print("qverify's time is its whole process; NumPy's is the call alone.\n")
    print(common.table(["File", "MiB", "qverify ms", "NumPy ms", "Speed-up"], rows))


if __name__ == "__main__":
    main()
