"""Our own cost of a translation, through the command line and through MCP. Prints Markdown. Linux only.

The backend is a stub that answers at once, with each segment in capitals. Each figure is the median of the runs.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from serving import ROOT, machine

# The name of each input, its number of files, and the bytes of each.
INPUTS = [
    ("a README of 10 KB", 1, 10_000),
    ("a README of 100 KB", 1, 100_000),
    ("a manual of 200 pages", 1, 500_000),
    ("a site of 500 files", 500, 3_000),
]


class Stub(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self) -> None:
        models = {"data": [{"id": "stub", "max_model_len": 8192}]}
        self.reply(200 if self.path == "/v1/models" else 404, json.dumps(models))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            return self.reply(404, "{}")
        delta = {"content": request["messages"][-1]["content"].upper()}
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
        self.reply(
            200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", "text/event-stream"
        )

    def reply(self, status: int, body: str, kind: str = "application/json") -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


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
    megabytes: float


def cost(process: subprocess.Popen[str], seconds: Callable[[], float]) -> Cost:
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit("dsh-bench failed")
    return Cost(seconds(), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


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
    process = subprocess.Popen(
        command, cwd=folder, stdout=quiet, stderr=quiet, text=True
    )
    return cost(process, lambda: time.perf_counter() - started)


def mcp(program: list[str], folder: Path, source: str) -> Cost:
    """The time is that of the call alone, since an agent's server is running already."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [*program, "mcp"], cwd=folder, stdin=pipe, stdout=pipe, text=True
    )
    requests, replies = process.stdin, process.stdout
    assert requests and replies

    def send(method: str, **fields: Any) -> None:
        print(
            json.dumps({"jsonrpc": "2.0", "method": method, **fields}),
            file=requests,
            flush=True,
        )

    client = {"name": "bench", "version": "1"}
    send(
        "initialize",
        id=1,
        params={
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": client,
        },
    )
    replies.readline()
    send("notifications/initialized")
    tool = "local_batch" if (folder / source).is_dir() else "local_transform"
    job = {
        "task": "translate",
        "path": source,
        "target_language": "fr",
        "out_dir": "out",
        "dry_run": False,
    }
    started = time.perf_counter()
    send("tools/call", id=2, params={"name": tool, "arguments": job})
    reply = replies.readline()
    seconds = time.perf_counter() - started
    requests.close()
    if " changed" not in reply or "time ran out" in reply:
        raise SystemExit(f"the call did not finish: {reply}")
    return cost(process, lambda: seconds)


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
    seconds, cpu_seconds, megabytes = map(statistics.median, zip(*costs, strict=True))
    return f"{seconds * 1000:,.0f} ms ({cpu_seconds * 1000:,.0f} ms of CPU, {megabytes:.0f} MB)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, default=ROOT / "target/release/dsh-bench"
    )
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    stub = ThreadingHTTPServer(("127.0.0.1", 0), Stub)
    threading.Thread(target=stub.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{stub.server_port}"
    program = [str(options.binary.resolve()), "--endpoint", endpoint, "--home", "home"]

    print(
        f"{machine()}\n\n| input | door | first run | second run, all cached |\n|---|---|--:|--:|"
    )
    for name, files, size in INPUTS:
        for label, door in [("command line", command_line), ("MCP", mcp)]:
            runs = [
                cold_and_cached(door, program, files, size) for _ in range(options.runs)
            ]
            print(
                f"| {name} | {label} | {' | '.join(map(cell, zip(*runs, strict=True)))} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
