"""Our own cost of a translation, through the command line and through MCP. Prints Markdown. Linux only.

The backend is a stub that answers at once, with each segment in capitals. Each figure is the median of the runs.
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import stub
from mcp_stdio import Client
from serving import ROOT, machine

# The name of each input, its number of files, and the bytes of each.
INPUTS = [
    ("a README of 10 KB", 1, 10_000),
    ("a README of 100 KB", 1, 100_000),
    ("a manual of 200 pages", 1, 500_000),
    ("a site of 500 files", 500, 3_000),
]


def in_capitals(request: dict[str, Any]) -> str:
    return str(request["messages"][-1]["content"]).upper()


def document(size: int, dice: random.Random) -> str:
    """Markdown in which hardly two segments are alike."""

    def words(count: int) -> str:
        return " ".join(
            "".join(dice.choices("aeiouldnrst", k=dice.randint(2, 9)))
            for _ in range(count)
        )

    text = ""
    while len(text) < size:
        text += (
            f"## {words(3)}\n\n{words(30)} `code` [{words(2)}](a.md) {words(20)}.\n\n"
            f"- {words(6)}\n- **{words(2)}** {words(8)}\n\n"
            f"| {words(1)} | {words(2)} |\n|---|---|\n| `x` | {words(5)} |\n\n```sh\n{words(8)}\n```\n\n"
        )
    return text


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def cost(process: subprocess.Popen[bytes], seconds: Callable[[], float]) -> Cost:
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit("dsh-bench failed")
    return Cost(seconds(), usage.ru_utime + usage.ru_stime)


def command_line(program: list[str], folder: Path, source: str) -> Cost:
    command = [
        *program,
        "transform",
        source,
        "--task",
        "translate",
        "--to",
        "fr",
        "--out",
        "out/",
    ]
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    return cost(process, lambda: time.perf_counter() - started)


def mcp(program: list[str], folder: Path, source: str) -> Cost:
    """The time is that of the call alone, since an agent's server is running already."""
    client = Client(program, folder)
    tool = "local_batch" if (folder / source).is_dir() else "local_transform"
    job = {
        "task": "translate",
        "path": source,
        "target_language": "fr",
        "out_dir": "out",
        "dry_run": False,
    }
    started = time.perf_counter()
    reply = str(client.call("tools/call", {"name": tool, "arguments": job}))
    seconds = time.perf_counter() - started
    client.hang_up()
    if " changed" not in reply or "time ran out" in reply:
        raise SystemExit(f"the call did not finish: {reply}")
    return cost(client.process, lambda: seconds)


def cold_and_cached(
    door: Callable[[list[str], Path, str], Cost],
    program: list[str],
    files: int,
    size: int,
) -> tuple[Cost, Cost]:
    with tempfile.TemporaryDirectory() as name:
        folder, dice = Path(name), random.Random(1)
        (folder / "in").mkdir()
        for number in range(files):
            (folder / f"in/{number}.md").write_text(document(size, dice))
        source = "in" if files > 1 else "in/0.md"
        return door(program, folder, source), door(program, folder, source)


def cell(costs: tuple[Cost, ...]) -> str:
    seconds, cpu_seconds = map(statistics.median, zip(*costs, strict=True))
    return f"{seconds * 1000:,.0f} ms ({cpu_seconds * 1000:,.0f} ms of CPU)"


def report(program: list[str], repeats: int) -> None:
    print(
        f"{machine()}\n\n| input | door | first run | second run, all cached |\n|---|---|--:|--:|"
    )
    for name, files, size in INPUTS:
        for label, door in [("command line", command_line), ("MCP", mcp)]:
            runs = [cold_and_cached(door, program, files, size) for _ in range(repeats)]
            print(
                f"| {name} | {label} | {' | '.join(map(cell, zip(*runs, strict=True)))} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=ROOT / "target/release/dsh-bench"
    )
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with stub.backend(in_capitals) as endpoint:
        binary = str(options.binary.resolve())
        report([binary, "--endpoint", endpoint, "--home", "home"], options.runs)


if __name__ == "__main__":
    main()
