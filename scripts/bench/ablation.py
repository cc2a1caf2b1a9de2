"""Runs the studies of docs/ablation.md with `qverify ablate`, and prints their tables.

usage: ablation.py [relaxation] [widths] [placement] [formulation] [family] [branching]
                   [--slack S] [--plots DIR]

A query counts as decided if that took at most one CPU second, or three on the larger networks of
the corpus. The time limit is on the clock, so on a busy machine make it S times as long.
"""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import FIXED_POINT, ROOT, Record, corpus, hardware, run_json, table


@dataclass(frozen=True)
class Network:
    name: str
    radii: Sequence[str]
    limit: float = 1.0

    def arguments(self) -> list[object]:
        if not self.name.startswith("mnist"):
            return [ROOT / "models/ablation" / f"{self.name}.qnn"]
        samples = corpus("fixedpoint", "samples_mnist")
        return [
            corpus("fixedpoint", self.name, "model.onnx"),
            *("--inputs", samples / "x.npy", "--labels", samples / "label.npy", "--select", "0:10"),
            *FIXED_POINT,
        ]


SMALL = [
    Network("1bit", ["3", "5"]),
    Network("2bit", ["6", "9"]),
    Network("4bit", ["6", "3"]),
    Network("8bit", ["6", "8"]),
    Network("relu", ["8/255real", "12/255real"]),
    Network("relu_l1", ["8/255real", "12/255real"]),
]
LARGE = [Network("mnist_64_32_q4", ["2"], 3.0), Network("mnist_100_q8", ["4"], 3.0)]
HARD = Network("mnist_100_q4", ["6"], 3.0)


class Study:
    """One run of ablate: for each setting its queries, by sample and radius, and its summary."""

    def __init__(self, network: Network, radii: int, slack: float, *options: object) -> None:
        run = run_json(
            *("ablate", *network.arguments(), "--eps", ",".join(network.radii[:radii])),
            *("--timeout", network.limit * slack, *options),
        )
        self.scores = {r["setting"]: r for r in run.records("setting")}
        self.asked = len(run.queries) // len(self.scores)
        self.decided: dict[str, dict[tuple[int, float], Record]] = defaultdict(dict)
        for query in run.queries:
            if query["verdict"] != "unknown" and query["cpu_seconds"] <= network.limit:
                self.decided[query["setting"]][query["index"], query["eps"]] = query
        self.queries = run.queries

    def proofs(self, settings: Sequence[str]) -> list[tuple[int, float]]:
        """The queries that all these settings verified."""
        return [
            key
            for key, query in self.decided[settings[0]].items()
            if query["verdict"] == "verified" and all(key in self.decided[s] for s in settings)
        ]

    def total(self, setting: str, keys: Sequence[tuple[int, float]], field: str) -> float:
        return float(sum(self.decided[setting][key].get(field, 0) for key in keys))

    def cells(self, settings: Sequence[str], fields: Sequence[str]) -> list[object]:
        """Decided counts, the common proofs, and totals over those, with settings joined by /."""
        keys = self.proofs(settings)
        cells: list[object] = [" / ".join(str(len(self.decided[s])) for s in settings), len(keys)]
        for field in fields:
            form = "{:.2f}" if field.endswith("seconds") else "{:,.0f}"
            cells.append(" / ".join(form.format(self.total(s, keys, field)) for s in settings))
        return cells

    def gap_closed(self, setting: str) -> str:
        share = self.scores[setting]["root_gap_closed"]
        return "-" if share is None else f"{share:.0%}"


def placement(slack: float, plots: Path | None) -> None:
    rows: dict[str, list[list[object]]] = {"none": [], "tree": []}
    for network in [*SMALL, *LARGE, HARD]:
        options: list[object] = ["--vary", "tighten=none/tree", "--vary", "cuts=none/root/tree"]
        options += ["--svg", plots / f"{network.name}.svg"] if plots else []
        study = Study(network, 2, slack, "--root-bound", "off", *options)
        for tighten, its_rows in rows.items():
            settings = [f"tighten={tighten} cuts={place}" for place in ("none", "root", "tree")]
            cells = study.cells(settings, ["nodes", "cpu_seconds"])
            added = study.total(settings[2], study.proofs(settings), "tree_cuts")
            its_rows.append([network.name, study.asked, *cells, f"{added:,.0f}"])
    header = ["network", "queries", "decided", "common proofs", "nodes", "CPU s", "tree cuts"]
    for tighten, its_rows in rows.items():
        print(f"--tighten {tighten}, --cuts none / root / tree\n\n{table(header, its_rows)}\n")


def relaxation(slack: float, _: Path | None) -> None:
    rows: list[list[object]] = []
    fields = ("uncut_bound", "root_bound")
    for network in SMALL:
        study = Study(network, 1, slack, "--vary", "cuts=root")
        robust = [study.decided["cuts=root"][key] for key in study.proofs(["cuts=root"])]
        proved = (sum(q[f] > 0 for q in robust) for f in fields)
        shares = (statistics.median(q[f] / q["margin"]["upper"] for q in robust) for f in fields)
        rows.append([network.name, len(robust), " / ".join(map(str, proved))])
        rows[-1] += [" / ".join(f"{s:.0%}" for s in shares), study.gap_closed("cuts=root")]
    header = ["network", "robust", "bound above 0", "bound over best margin", "root gap closed"]
    print(f"The root relaxation without / with cuts\n\n{table(header, rows)}\n")


def widths(slack: float, _: Path | None) -> None:
    network = Network("relu", ["4/255real"])
    study = Study(network, 1, slack, "--vary", "bits=f/8/4/2", "--cuts", "root")
    rows: list[list[object]] = []
    for setting, score in study.scores.items():
        asked = [q for q in study.queries if q["setting"] == setting and "root_bound" in q]
        proved = (sum(q[f] > 0 for q in asked) for f in ("uncut_bound", "root_bound"))
        rows.append([setting, score["verified"], score["falsified"] + score["misclassified"]])
        rows[-1] += [score["unknown"], " / ".join(map(str, proved)), study.gap_closed(setting)]
    header = ["setting", "verified", "broken", "unknown", "bound above 0", "root gap closed"]
    print(f"One network at several widths\n\n{table(header, rows)}\n")


def formulation(slack: float, _: Path | None) -> None:
    rows: list[list[object]] = []
    settings = [f"formulation={name}" for name in ("bigm", "ideal", "extended")]
    for network in SMALL:
        options = ["--vary", "formulation=bigm/ideal/extended", "--root-bound", "off"]
        study = Study(network, 1, slack, *options)
        rows.append([network.name, *study.cells(settings, ["cpu_seconds"])])
        rows[-1] += study.cells(settings[:2], ["nodes", "cpu_seconds"])[1:]
    header = ["network", "decided", "proofs by all", "CPU s"]
    header += ["proofs by the first two", "nodes", "CPU s"]
    print(f"--formulation bigm / ideal / extended\n\n{table(header, rows)}\n")


def family(slack: float, _: Path | None) -> None:
    names = ["step", "relu", "max", "simplex", "all"]
    rows: list[list[object]] = []
    for network in SMALL:
        options = ["--vary", f"cut-family={'/'.join(names)}", "--cuts", "root", "--select", "0:8"]
        study = Study(network, 1, slack, *options)
        rows.append([network.name, *(study.gap_closed(f"cut-family={name}") for name in names)])
    print(f"Root gap closed by each family\n\n{table(['network', *names], rows)}\n")


def branching(slack: float, _: Path | None) -> None:
    rows: list[list[object]] = []
    settings = ["strong-branching=0", "strong-branching=5"]
    for network in [SMALL[0], *SMALL[2:4], *LARGE]:
        study = Study(network, 1, slack, "--vary", "strong-branching=0/5", "--root-bound", "off")
        rows.append([network.name, *study.cells(settings, ["nodes", "cpu_seconds"])])
    header = ["network", "decided", "common proofs", "nodes", "CPU s"]
    print(f"--strong-branching 0 / 5\n\n{table(header, rows)}\n")


def main() -> None:
    studies: dict[str, Callable[[float, Path | None], None]] = {
        study.__name__: study
        for study in (relaxation, widths, placement, formulation, family, branching)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("studies", nargs="*")
    parser.add_argument("--slack", type=float, default=1.0)
    parser.add_argument("--plots", type=Path, help="a folder for the cactus plots of placement")
    arguments = parser.parse_args()
    if set(arguments.studies) - set(studies):
        parser.error(f"the studies are {', '.join(studies)}")
    print(hardware(), "\n")
    for name in arguments.studies or studies:
        studies[name](arguments.slack, arguments.plots)


if __name__ == "__main__":
    main()
