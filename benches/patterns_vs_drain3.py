"""Scores `dsh-bench patterns` and Drain3 on labelled logs, and times both. Prints Markdown.

    python benches/patterns_vs_drain3.py target/release/dsh-bench FOLDER

FOLDER holds pairs of X.log and X.events, where line N of the second names the event of line N of
the first. Needs `pip install drain3`.
"""

import argparse
import importlib
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

MEASURES = ("purity", "events kept", "spread", "grouping accuracy")
TIMED_RUNS = 3


def score(events: Sequence[str], patterns: Sequence[int]) -> list[float]:
    """The figures of MEASURES for one log."""
    members: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for event, pattern in zip(events, patterns, strict=True):
        members[pattern][event] += 1
    sizes = Counter(events)
    commonest = [
        (*found.most_common(1)[0], found.total()) for found in members.values()
    ]
    exact = sum(
        count for event, count, total in commonest if count == total == sizes[event]
    )
    return [
        sum(count for _, count, _ in commonest) / len(events),
        len({event for event, _, _ in commonest}) / len(sizes),
        len(members) / len(sizes),
        exact / len(events),
    ]


def run(binary: Path, log: Path, option: str) -> bytes:
    return subprocess.run(
        [binary, "patterns", log, option], check=True, capture_output=True
    ).stdout


def ours(binary: Path, log: Path) -> list[int]:
    return [int(number) for number in run(binary, log, "--assign").split()]


def drain3(log: Path) -> list[int]:
    """Drain3 with its default settings."""
    config = importlib.import_module(
        "drain3.template_miner_config"
    ).TemplateMinerConfig()
    miner = importlib.import_module("drain3").TemplateMiner(config=config)
    with log.open(encoding="utf-8", errors="replace", newline="\n") as lines:
        return [miner.add_log_message(line.rstrip())["cluster_id"] for line in lines]


def speeds(binary: Path, log: Path, megabytes: int) -> list[float]:
    """MB/s of both on the log repeated. Ours is a whole process; Drain3 is timed after its import."""
    text = log.read_bytes().rstrip() + b"\n"
    ours_seconds, drain3_seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        repeated = Path(folder, log.name)
        size = repeated.write_bytes(text * (megabytes * 10**6 // len(text) + 1))
        for _ in range(TIMED_RUNS):
            start = time.perf_counter()
            run(binary, repeated, "--json")
            middle = time.perf_counter()
            drain3(repeated)
            ours_seconds.append(middle - start)
            drain3_seconds.append(time.perf_counter() - middle)
    return [size / 1e6 / median(seconds) for seconds in (ours_seconds, drain3_seconds)]


def print_row(name: str, tool: str, figures: Sequence[float]) -> None:
    *quality, speed = figures
    print(
        f"| {name} | {tool} |",
        *(f"{figure:.3f} |" for figure in quality),
        f"{speed:.0f} |",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--megabytes", type=int, default=10, help="size of each timed log"
    )
    args = parser.parse_args()

    print("| log | tool |", *(f"{measure} |" for measure in MEASURES), "MB/s |")
    print("|---" * (len(MEASURES) + 3) + "|")
    rows: defaultdict[str, list[list[float]]] = defaultdict(list)
    for log in sorted(args.folder.glob("*.log")):
        events = log.with_suffix(".events").read_text().split()
        found = {"dsh-bench": ours(args.binary, log), "Drain3": drain3(log)}
        for tool, speed in zip(
            found, speeds(args.binary, log, args.megabytes), strict=True
        ):
            rows[tool].append([*score(events, found[tool]), speed])
            print_row(log.stem, tool, rows[tool][-1])
    for tool, figures in rows.items():
        print_row(
            "**mean**", tool, [fmean(column) for column in zip(*figures, strict=True)]
        )


if __name__ == "__main__":
    main()
