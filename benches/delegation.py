"""The time that delegation itself takes, through MCP and on the command line. Prints Markdown.

The backend is a stub that answers at once, so nearly all of a figure is dsh-bench's own work.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import stub
from mcp_stdio import Client
from serving import ROOT, machine

Json = dict[str, Any]
LOG_LINES = 20_000
EVENTS = 100
FILES = 2_000
TASK = "Group the errors by cause"
QUESTION = "Which host is promoted?"
# A title, the task, the kind, the path, and whether only passages are read.
JOBS = [
    (f"classify, {LOG_LINES:,} lines", TASK, "classify", "small.log", False),
    (f"classify, {10 * LOG_LINES:,} lines", TASK, "classify", "large.log", False),
    (f"classify, the same in {FILES:,} files", TASK, "classify", "logs", False),
    ("qa, 100 lines", QUESTION, "qa", "page.log", False),
    (f"qa by passages, {10 * LOG_LINES:,} lines", QUESTION, "qa", "large.log", True),
    ("extract, 60,000 characters", "List the hosts", "extract", "small.log", False),
    ("summary, 60,000 characters", "Summarise", "summary", "small.log", False),
    ("code, this project's `src`", "Where are retries counted?", "code", "src", False),
]


def fill(schema: Json, key: str = "") -> Any:
    """A value that fits the schema. A free text is the last word of its key."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: fill(part, name) for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [fill(schema["items"], key)] * schema["minItems"]
    return {"string": key.split()[-1], "integer": 1, "boolean": False}[schema["type"]]


def answer(request: Json) -> str:
    return json.dumps(fill(request["response_format"]["json_schema"]["schema"]))


def write_material(folder: Path) -> None:
    rng = random.Random(1)
    rows = (ROOT / "corpora/logs/cluster.tsv").read_text("utf-8").splitlines()
    events = [row.split("\t")[1] for row in rows[:EVENTS]]
    lines = [
        f"2027-01-02 09:{n // 60 % 60:02}:{n % 60:02} ERROR {rng.choice(events)} req={rng.getrandbits(48):012x}\n"
        for n in range(10 * LOG_LINES)
    ]
    share = len(lines) // FILES
    files = {
        "page.log": lines[:100],
        "small.log": lines[:LOG_LINES],
        "large.log": lines,
    }
    files |= {f"logs/{n}.log": lines[n * share : (n + 1) * share] for n in range(FILES)}
    (folder / "logs").mkdir()
    for name, part in files.items():
        (folder / name).write_text("".join(part), "utf-8")
    shutil.copytree(ROOT / "src", folder / "src")


def median_ms(runs: int, action: Callable[[], object]) -> str:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return f"{statistics.median(times):.1f}"


def report(command: list[str], folder: Path, runs: int) -> None:
    clients: list[Client] = []
    started = median_ms(runs, lambda: clients.append(Client(command, folder)))
    listed = median_ms(runs, lambda: clients[0].call("tools/list", {}))
    print(f"Medians of {runs} runs in ms, on {machine()}.\n")
    print("| | MCP, one server | command line |\n|---|--:|--:|")
    print(f"| start to the `initialize` reply | {started} | |")
    print(f"| `tools/list` | {listed} | |")
    for title, task, kind, path, passages in JOBS:
        job = {
            "task": task,
            "kind": kind,
            "collect": {"path": path},
            "passages": passages,
        }
        call = {"name": "subagent_local", "arguments": job}
        line = [*command, "delegate", task, "--kind", kind, "--path", path]
        line += ["--passages"] if passages else []
        served = median_ms(runs, partial(clients[0].call, "tools/call", call))
        run = partial(subprocess.run, line, cwd=folder, check=True, capture_output=True)
        print(f"| {title} | {served} | {median_ms(runs, run)} |", flush=True)
    for client in clients:
        client.hang_up()
        client.process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of dsh-bench")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    with stub.backend(answer) as endpoint, tempfile.TemporaryDirectory() as scratch:
        write_material(Path(scratch))
        command = [
            str(args.binary.resolve()),
            "--home",
            f"{scratch}/home",
            "--endpoint",
            endpoint,
        ]
        report(command, Path(scratch), args.runs)


if __name__ == "__main__":
    main()
