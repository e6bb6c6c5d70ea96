"""Times the panel's page and its read-only calls, on a usual home and on one ten times as large. Prints Markdown.

The backend is a stub that answers at once. The baseline is `/health`, the least that this client can get
from the same server. Linux only.
"""

import argparse
import json
import statistics
import struct
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import stub
from serving import ROOT, free_port, machine, server

# Of a usual home.
MODELS, RUNS_PER_MODEL, PATCH_ROWS, TOOL_RESULTS = 3, 10, 20, 10
VOCABULARY = 150_000
ROUNDS = 9


def gguf_header() -> bytes:
    def string(text: str) -> bytes:
        return struct.pack("<Q", len(text)) + text.encode()

    words = b"".join(string(f"w{number}") for number in range(VOCABULARY))
    vocabulary = struct.pack("<IIQ", 9, 8, VOCABULARY) + words
    values = {
        "general.architecture": struct.pack("<I", 8) + string("llama"),
        "tokenizer.ggml.tokens": vocabulary,
        "tokenizer.ggml.merges": vocabulary,
    }
    pairs = b"".join(string(key) + value for key, value in values.items())
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(values)) + pairs


def furnish(home: Path, endpoint: str, models: list[str], scale: int) -> None:
    """Each model gets a file, a profile and saved runs. DSH's home is `dsh` in the same folder."""
    for folder in ("runs", "models", "dsh/profiles/web"):
        (home / folder).mkdir(parents=True)
    stored = json.loads((ROOT / "reports/calibration.json").read_text())
    profile = next(iter(stored["profiles"].values()))
    profile["env"]["endpoint"] = endpoint
    stored["profiles"] = {f"local::{model}": profile for model in models}
    (home / "calibration.json").write_text(json.dumps(stored))

    header, arrivals = gguf_header(), [step * 9.125 for step in range(64)]
    samples = [{"sample": {"key": str(key), "data": arrivals}} for key in range(30)]
    for model in models:
        (home / f"models/{model}.gguf").write_bytes(header)
        run = {"format": 1, "startedAt": profile["calibratedAt"], "model": model}
        run |= {"experiment": "calibration", "endpoint": endpoint, "window": 8192}
        result = {"key": f"local::{model}", "profile": profile}
        for seed in range(RUNS_PER_MODEL):
            lines = [
                {"run": run | {"seed": seed, "settings": {}}},
                *samples,
                {"result": {"complete": True, "data": result}},
            ]
            text = "".join(json.dumps(line) + "\n" for line in lines)
            (home / f"runs/{seed}-{model}-calibration.jsonl").write_text(text)

    rows = (f"- id: row-{n}\n  disabled: true\n" for n in range(PATCH_ROWS * scale))
    (home / "dsh/profiles/web/cordis.patch.yml").write_text("".join(rows))
    settings = f"[proxy]\nlisten = '127.0.0.1:{free_port()}'\n"
    settings += f"[launch]\nmodel_dirs = ['{home}/models']\n"
    (home / "config.toml").write_text(settings)


def conversation(request: dict[str, Any], model: str, scale: int) -> dict[str, Any]:
    """DSH's request after some reads of 5 kB."""
    messages = list(request["messages"])
    for number in map(str, range(TOOL_RESULTS * scale)):
        function = {"name": "read", "arguments": json.dumps({"file_path": number})}
        call = {"id": number, "type": "function", "function": function}
        text = "".join(f"{n}: total += row({number}, {n})\n" for n in range(200))
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": number, "content": text})
    return request | {"model": model, "messages": messages}


def fetch(client: HTTPConnection, path: str, body: Any = None) -> bytes:
    headers = {"Origin": f"http://{client.host}:{client.port}"}
    if body is None:
        client.request("GET", path)
    else:
        client.request("POST", path, json.dumps(body).encode(), headers)
    response = client.getresponse()
    reply = response.read()
    if response.status != 200:
        raise SystemExit(f"{path} failed: {reply[:500]!r}")
    return reply


def median_ms(client: HTTPConnection, paths: list[str], body: Any = None) -> float:
    taken = []
    for _ in range(1 + ROUNDS):
        start = time.perf_counter()
        for path in paths:
            fetch(client, path, body)
        taken.append((time.perf_counter() - start) * 1000)
    return statistics.median(taken[1:])


def measure(binary: str, request: dict[str, Any], scale: int) -> dict[str, float]:
    models = [f"model-{number}" for number in range(MODELS * scale)]
    backend = stub.backend(lambda _: "Done.", models, window=1 << 20)
    with tempfile.TemporaryDirectory() as scratch, backend as endpoint:
        home, port = Path(scratch), free_port()
        furnish(home, endpoint, models, scale)
        serve = [binary, "serve", "--home", scratch, "--endpoint", endpoint]
        serve += ["--listen", f"127.0.0.1:{port}", "--context", "1000000"]
        with server(serve, port, home / "log", HOME=scratch, DSH_HOME=f"{home}/dsh"):
            client = HTTPConnection("127.0.0.1", port)
            chat = conversation(request, models[0], scale)
            for _ in range(20 * scale):
                fetch(client, "/v1/chat/completions", chat)
            last = json.loads(fetch(client, "/api/status", {}))["requests"][0]
            assets = (ROOT / "src/serve/panel/assets").iterdir()
            page = ["/", *(f"/panel/{file.name}" for file in assets)]
            served = {"endpoint": endpoint, "model": models[0]}
            wish = {"served": served, "profiles": ["web"], "makeDefault": True}
            plain = [
                "status",
                "servers",
                "settings",
                "profiles",
                "plots",
                "scan",
                "doctor",
            ]
            calls: dict[str, Any] = {name: {} for name in plain}
            calls |= {"request": {"id": last["id"]}, "preview": {"add": wish}}
            times = {
                "baseline": median_ms(client, ["/health"]),
                "the page and all its files": median_ms(client, page),
            }
            for name, body in calls.items():
                times[f"`{name}`"] = median_ms(client, [f"/api/{name}"], body)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a release build of dsh-bench")
    parser.add_argument("request", type=Path, help="the body of DSH's first request")
    args = parser.parse_args()
    request = json.loads(args.request.read_text())
    usual, large = (measure(args.binary, request, scale) for scale in (1, 10))
    print(f"{machine()}. Medians of {ROUNDS}, in ms. A usual home has {MODELS} models")
    print(f"with their files and profiles, and {MODELS * RUNS_PER_MODEL} saved runs.\n")
    print("| what | usual home | ten times that |\n|---|---|---|")
    for name, taken in usual.items():
        print(f"| {name} | {taken:.1f} | {large[name]:.1f} |")


if __name__ == "__main__":
    main()
