"""Real DSH on SmolLM2-1.7B in Ollama: eight small tasks through the proxy, and two of them direct.

A task passes if DSH ends by itself and its check holds. After each task its row in the report is replaced;
the other rows and the remarks below the table stay.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from serving import ROOT, free_port, machine, server, stop

MODEL = "smol:1.7B"
# The first task also loads the model and reads the tools, which the others find in the cache.
FIRST_LIMIT, LIMIT = 80, 45


@dataclass
class Task:
    name: str
    prompt: str
    check: Callable[[Path, str], bool]
    files: dict[str, str] = field(default_factory=dict)


def holds(name: str, text: str) -> Callable[[Path, str], bool]:
    return lambda work, _: (
        (work / name).is_file() and (work / name).read_text().strip() == text
    )


def says(text: str) -> Callable[[Path, str], bool]:
    return lambda _, answer: (
        text in answer and "dsh-bench ended this turn" not in answer
    )


TASKS = [
    Task(
        "create",
        "Create the file {work}/hello.txt with the text: hello",
        holds("hello.txt", "hello"),
    ),
    Task(
        "read",
        "Read {work}/door.txt and tell me the door code.",
        says("4719"),
        {"door.txt": "The door code is 4719.\n"},
    ),
    Task(
        "run", "Run this shell command: touch {work}/done.flag", holds("done.flag", "")
    ),
    Task(
        "edit",
        "Read {work}/app.ini, then change port=80 to port=8080 in it.",
        holds("app.ini", "name=shop\nport=8080"),
        {"app.ini": "name=shop\nport=80\n"},
    ),
    Task(
        "find",
        "Find the .csv file in {work} and tell me its name.",
        says("sales.csv"),
        {"sales.csv": "a,b\n", "notes.txt": "none\n"},
    ),
    Task(
        "search",
        "Search {work} for the word walrus and tell me which file has it.",
        says("second.txt"),
        {"first.txt": "a seal\n", "second.txt": "a walrus\n"},
    ),
    Task(
        "output",
        "Run the command bash {work}/sum.sh and tell me what it prints.",
        says("391"),
        {"sum.sh": "echo $((17 * 23))\n"},
    ),
    Task(
        "copy",
        "Copy {work}/in.txt to {work}/out.txt.",
        holds("out.txt", "blue heron"),
        {"in.txt": "blue heron\n"},
    ),
]


def patch(port: int, declared_window: int) -> str:
    provider = {
        "api": "openai-completions",
        "baseURL": f"http://127.0.0.1:{port}/v1",
        "headers": {"Authorization": "Bearer local"},
        "streamIdleTimeoutMs": 1_800_000,
        "compat": {
            "maxTokensField": "max_tokens",
            "supportsDeveloperRole": False,
            "supportsStore": False,
        },
        "models": [{"id": MODEL, "contextWindow": declared_window, "maxTokens": 4096}],
    }
    default = {"provider": "local", "model": MODEL}
    rows = {
        "llm-pi-ai": {"providers": {"local": provider}},
        "agent-default-model": default,
    }
    return json.dumps([{"id": name, "config": config} for name, config in rows.items()])


def run(
    task: Task, scratch: Path, route: str, limit: float
) -> tuple[bool, str, float, str]:
    """Whether the check holds, how DSH ended, the seconds, and the answer."""
    work, answer = scratch / "work", scratch / "answer.txt"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    for name, text in task.files.items():
        (work / name).write_text(text)
    (scratch / "route.yml").write_text(route)
    command = [
        "bash",
        str(ROOT / "scripts/dsh.sh"),
        "run",
        str(scratch / "dsh"),
        "--profile",
        "headless",
    ]
    command += ["--patch", str(scratch / "route.yml"), task.prompt.format(work=work)]
    start = time.monotonic()
    with answer.open("wb") as output:
        dsh = subprocess.Popen(
            command,
            cwd=work,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        ending = f"exit {dsh.wait(limit)}"
    except subprocess.TimeoutExpired:
        ending = "stopped at the limit"
    finally:
        seconds = time.monotonic() - start
        stop(dsh)
    text = answer.read_text(errors="replace").replace(str(scratch), "…")
    return task.check(work, text), ending, seconds, text


def proxy_tokens(log: str) -> str:
    steps = [
        (int(read), int(written))
        for read, written in re.findall(r"(\d+) \+ (\d+) tokens", log)
    ]
    if not steps:
        return "no step finished"
    return f"{len(steps)} steps, first prompt {steps[0][0]}, {sum(written for _, written in steps)} written"


def direct_tokens(log: str) -> str:
    cut = re.search(r"truncating input prompt.* limit=(\d+) prompt=(\d+)", log)
    return f"first prompt {cut[2]}, cut to {cut[1]}" if cut else "not reported"


class Report:
    def __init__(self, path: Path, preset: str) -> None:
        self.path, self.preset = path, preset
        earlier = path.read_text() if path.exists() else ""
        if earlier and f"--preset {preset}`" not in earlier:
            raise SystemExit(f"{path} is about another preset: name a new --report")
        rows = re.finditer(r"(?m)^\| (\w+) \| (proxy|direct) \|.*", earlier)
        self.rows = {(row[1], row[2]): row[0] for row in rows}
        self.remarks = earlier.rpartition(" |\n")[2]

    def add(
        self, task: Task, route: str, result: tuple[bool, str, float, str], tokens: str
    ) -> None:
        checked, ending, seconds, answer = result
        passed = checked and ending == "exit 0"
        quoted = " ".join(re.sub(r"[`|]", " ", answer).split())[:100] or " "
        cells = [
            task.name,
            route,
            "pass" if passed else "fail",
            "holds" if checked else "fails",
            ending,
        ]
        row = (
            "| " + " | ".join([*cells, f"{seconds:.0f}", tokens, f"`{quoted}`"]) + " |"
        )
        self.rows[task.name, route] = row
        print(row, flush=True)
        self.save()

    def save(self) -> None:
        passes: dict[str, list[bool]] = {}
        for (_, route), row in self.rows.items():
            passes.setdefault(route, []).append(row.split(" | ")[2] == "pass")
        totals = "; ".join(
            f"{route}: {sum(runs)} of {len(runs)} passed"
            for route, runs in passes.items()
        )
        lines = [
            "# DSH tasks on SmolLM2-1.7B\n",
            f"Made by `benches/dsh_tasks.py BINARY --preset {self.preset}` on {machine()}, with Ollama.",
            "One run of each task at the model's own temperature, so a second run may differ.",
            "Each row is the latest run of its task, and the script may have been run for some tasks only.",
            f"Through the proxy a task has {LIMIT} s (the first {FIRST_LIMIT} s); the direct ones share the rest.",
            "Direct, Ollama has its default window of 4096, and DSH is told 32768 so that it asks for a full answer.",
            f"\n**{totals}.**\n",
            "| task | route | result | check | DSH | seconds | tokens | answer |\n|---|---|---|---|---|---|---|---|",
        ]
        self.path.parent.mkdir(exist_ok=True)
        self.path.write_text("\n".join([*lines, *self.rows.values(), self.remarks]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a release build of dsh-bench")
    parser.add_argument("--report", type=Path, default=ROOT / "reports/dsh-tasks.md")
    parser.add_argument("--preset", default="light")
    parser.add_argument("--tasks", nargs="+", choices=[task.name for task in TASKS])
    parser.add_argument(
        "--direct",
        type=int,
        default=2,
        help="how many tasks to run without the proxy too",
    )
    parser.add_argument(
        "--seconds", type=int, default=690, help="the limit for the whole run"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the proxy's captures")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds
    tasks = [task for task in TASKS if not args.tasks or task.name in args.tasks]
    report, backend, proxy = Report(args.report, args.preset), free_port(), free_port()

    with tempfile.TemporaryDirectory(prefix="t") as folder:
        scratch = Path(folder)
        backend_log, proxy_log = scratch / "ollama.log", scratch / "proxy.log"
        ollama = [
            "bash",
            str(ROOT / "scripts/backend.sh"),
            "ollama",
            "1.7B",
            str(backend),
        ]
        serve = [
            args.binary,
            "serve",
            "--home",
            str(args.keep or scratch / "home"),
            "--capture",
            "--model",
            MODEL,
        ]
        serve += [
            "--endpoint",
            f"http://127.0.0.1:{backend}",
            "--listen",
            f"127.0.0.1:{proxy}",
            "--preset",
            args.preset,
        ]
        with server(ollama, backend, backend_log, OLLAMA_CONTEXT_LENGTH="4096"):
            with server(serve, proxy, proxy_log):
                for task in tasks:
                    limit = min(
                        FIRST_LIMIT if task is tasks[0] else LIMIT,
                        deadline - time.monotonic(),
                    )
                    if limit < 5:
                        break
                    logged = len(proxy_log.read_text())
                    result = run(task, scratch, patch(proxy, 131_072), limit)
                    report.add(
                        task,
                        "proxy",
                        result,
                        proxy_tokens(proxy_log.read_text()[logged:]),
                    )
            for done, task in enumerate(tasks[: args.direct]):
                logged = len(backend_log.read_text())
                result = run(
                    task,
                    scratch,
                    patch(backend, 32_768),
                    (deadline - time.monotonic()) / (args.direct - done),
                )
                report.add(
                    task,
                    "direct",
                    result,
                    direct_tokens(backend_log.read_text()[logged:]),
                )


if __name__ == "__main__":
    main()
