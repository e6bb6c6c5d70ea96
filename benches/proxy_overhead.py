"""The proxy's added latency beside LiteLLM's and a direct call, and its memory. Prints Markdown. Linux only.

The backend is a stub that answers at once, so all of a difference is the proxy's own work.
"""

import argparse
import json
import multiprocessing
import re
import secrets
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from serving import free_port, machine, server

# The stub's models: one answers in one chunk, one in many, and one never ends its answer.
SHORT, LONG, ENDLESS = "short", "long", "endless"
MODELS = [SHORT, LONG, ENDLESS]
LONG_CHUNKS = 2000
WINDOW = 10_000_000
STREAMS = 200
# LiteLLM does not start without a key. The other routes ignore it.
KEY = f"sk-{secrets.token_hex(32)}"


def event(text: str | None, native: bool) -> bytes:
    """A piece of the answer, or with no text its end. `native` is Ollama's own format."""
    message = {"role": "assistant", "content": text or ""}
    if native:
        line = {"model": SHORT, "message": message, "done": text is None}
        return f"{json.dumps(line)}\n".encode()
    choice = {"index": 0, "delta": message, "finish_reason": None if text else "stop"}
    chunk = {
        "id": "1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": SHORT,
        "choices": [choice],
    }
    end = "" if text else "data: [DONE]\n\n"
    return f"data: {json.dumps(chunk)}\n\n{end}".encode()


def chunked(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


@cache
def chat_reply(model: str, native: bool) -> bytes:
    words = [f" w{n}" for n in range(LONG_CHUNKS if model == LONG else 0)]
    events = [event(text, native) for text in [*words, "Done."]]
    ending = [] if model == ENDLESS else [event(None, native), b""]
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    return head + b"".join(map(chunked, events + ending))


def lookup_reply(path: bytes, native: bool) -> bytes:
    routes: dict[bytes, object] = {b"/v1/models": {"data": [{"id": m} for m in MODELS]}}
    if native:
        routes[b"/api/version"] = {"version": "0.24.0"}
        routes[b"/api/tags"] = {"models": [{"name": m} for m in MODELS]}
    text = json.dumps(routes.get(path, {"error": "no such route"})).encode()
    status = b"200 OK" if path in routes else b"404 Not Found"
    return b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(text), text)


def read_head(reader: BinaryIO) -> bytes:
    return b"".join(iter(lambda: reader.readline().strip(b"\r\n"), b""))


def answer(connection: socket.socket, native: bool) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection, connection.makefile("rb") as reader:
        while head := read_head(reader):
            length = re.search(rb"(?i)content-length: (\d+)", head)
            body = reader.read(int(length[1])) if length else b""
            path, model = head.split()[1], re.search(rb'"model": ?"(\w+)"', body)
            if b"/chat" in path and model:
                connection.sendall(chat_reply(model[1].decode(), native))
            else:
                connection.sendall(lookup_reply(path, native))


def stub(native: bool) -> int:
    """Starts a backend in a process of its own, and gives its port."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=2 * STREAMS)

    def accept() -> None:
        while True:
            arguments = (listener.accept()[0], native)
            threading.Thread(target=answer, args=arguments, daemon=True).start()

    multiprocessing.get_context("fork").Process(target=accept, daemon=True).start()
    return int(listener.getsockname()[1])


def post(request: dict[str, Any], model: str = SHORT) -> bytes:
    body = json.dumps(
        request | {"model": model}, separators=(",", ":"), ensure_ascii=False
    ).encode()
    head = "POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return (
        f"{head}Authorization: Bearer {KEY}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
    )


class Client:
    """One kept-alive connection, with as little work of its own as Python allows."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def call(self, message: bytes, until: bytes = b"\r\n0\r\n\r\n") -> float:
        """Milliseconds from the first byte sent to the end of the reply."""
        start = time.perf_counter()
        self.socket.sendall(message)
        reply = bytearray()
        while until not in reply[-300:]:
            piece = self.socket.recv(65536)
            reply += piece
            if not piece or not reply.startswith(b"HTTP/1.1 200"):
                raise SystemExit(f"the request failed: {reply!r}")
        elapsed = time.perf_counter() - start
        if b"Done." not in reply:
            raise SystemExit(f"the stub's answer is missing: {reply!r}")
        return elapsed * 1000


def with_reads(request: dict[str, Any], size: int) -> dict[str, Any]:
    """The conversation after so many reads of 5 kB that it has `size` bytes."""
    messages = list(request["messages"])
    size -= len(post(request))
    while size > 0:
        name = f"file{len(messages)}"
        lines = "".join(
            f'{n}:     total += lookup(table, "{name}", {n})  # adds the row to the sum\n'
            for n in range(72)
        )
        call = {
            "id": name,
            "type": "function",
            "function": {"name": "read", "arguments": json.dumps({"file_path": name})},
        }
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": name, "content": lines})
        size -= len(json.dumps(messages[-2:], separators=(",", ":")))
    return request | {"messages": messages}


def latency(
    label: str, message: bytes, ports: dict[str, int], rounds: int, block: int
) -> None:
    """The routes take turns in blocks. The first calls of a block wake the route up and are not counted."""
    times: dict[str, list[float]] = {name: [] for name in ports}
    for _ in range(rounds):
        for name, port in ports.items():
            client = Client(port)
            times[name] += [client.call(message) for _ in range(3 + block)][3:]
            time.sleep(0.2)
    for name, taken in times.items():
        median = statistics.median(taken)
        added = (
            ""
            if name == "direct"
            else f"{median - statistics.median(times['direct']):.3f}"
        )
        percentiles = statistics.quantiles(taken, n=100)
        print(
            f"| {label} | {name} | {len(taken)} | {median:.3f} | {percentiles[89]:.3f} | {added} |",
            flush=True,
        )


def memory(label: str, pid: int) -> None:
    status = dict(
        line.split(":", 1)
        for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    resident, own = (int(status[key].split()[0]) / 1024 for key in ("VmRSS", "RssAnon"))
    print(f"| {label} | {resident:.1f} | {own:.1f} |", flush=True)


def footprint(request: dict[str, Any], port: int, pid: int, requests: int) -> None:
    print(
        "\n| dsh-bench | resident MiB | of that, not the program's file |\n|---|---|---|"
    )
    client, message = Client(port), post(request)
    client.call(message)
    memory("idle, after one request", pid)
    for done in range(1, requests + 1):
        client.call(message)
        if done in (requests // 100, requests // 10, requests):
            memory(f"after {done} requests", pid)
    held = post(request, ENDLESS)
    streams = [Client(port) for _ in range(STREAMS)]
    for stream in streams:
        stream.call(held, until=b"Done.")
    memory(f"{STREAMS} open streams", pid)


def serve(binary: str, upstream: int, port: int, scratch: Path) -> list[str]:
    command = [binary, "serve", "--home", str(scratch), "--context", str(WINDOW)]
    command += ["--endpoint", f"http://127.0.0.1:{upstream}"]
    return [*command, "--listen", f"127.0.0.1:{port}"]


def litellm(program: Path, upstream: int, port: int, scratch: Path) -> list[str]:
    route = {"api_base": f"http://127.0.0.1:{upstream}/v1", "api_key": "local"}
    models = [
        {"model_name": model, "litellm_params": route | {"model": f"openai/{model}"}}
        for model in MODELS
    ]
    config = scratch / "litellm.yaml"
    config.write_text(json.dumps({"model_list": models}))
    return [
        str(program),
        "--config",
        str(config),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--telemetry",
        "False",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a release build of dsh-bench")
    parser.add_argument("request", type=Path, help="the body of DSH's first request")
    parser.add_argument(
        "--litellm",
        type=Path,
        help="the program that `pip install litellm[proxy]` gives",
    )
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument(
        "--requests", type=int, default=100_000, help="how many for the memory figures"
    )
    args = parser.parse_args()
    request = json.loads(args.request.read_text())

    upstream = stub(native=False)
    upstreams = {"dsh-bench": upstream, "dsh-bench to Ollama's API": stub(native=True)}
    ports = {"direct": upstream}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        print(
            f"# The proxy's own cost\n\n{machine()}. Made by `benches/proxy_overhead.py BINARY {args.request.name}`.\n"
        )
        with ExitStack() as proxies:
            for name, backend in upstreams.items():
                ports[name] = port = free_port()
                command = serve(args.binary, backend, port, scratch)
                proxies.enter_context(server(command, port, scratch / f"{port}.log"))
            if args.litellm:
                ask = "import importlib.metadata as m; print('LiteLLM', m.version('litellm'))"
                name = subprocess.check_output(
                    [args.litellm.with_name("python"), "-c", ask], text=True
                ).strip()
                ports[name] = free_port()
                command = litellm(args.litellm, upstream, ports[name], scratch)
                log = scratch / "litellm.log"
                proxies.enter_context(
                    server(
                        command,
                        ports[name],
                        log,
                        LITELLM_LOCAL_MODEL_COST_MAP="True",
                        LITELLM_MASTER_KEY=KEY,
                    )
                )
            print(
                "| request | route | n | median ms | p90 ms | added at the median |\n|---|---|---|---|---|---|"
            )
            latency("first step", post(request), ports, args.rounds, 50)
            megabyte = post(with_reads(request, 1_000_000))
            latency("1 MB", megabyte, ports, args.rounds, 10)
            latency("10 MB", post(with_reads(request, 10_000_000)), ports, 1, 5)
            latency(f"{LONG_CHUNKS} chunks back", post(request, LONG), ports, 1, 10)
        port = free_port()
        command = serve(args.binary, upstream, port, scratch)
        pid = stack.enter_context(server(command, port, scratch / "memory.log"))
        footprint(request, port, pid, args.requests)


if __name__ == "__main__":
    main()
