"""A backend that answers at once, so that a benchmark times dsh-bench alone."""

import json
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@contextmanager
def backend(
    answer: Callable[[dict[str, Any]], str],
    models: Sequence[str] = ("stub",),
    window: int = 8192,
) -> Iterator[str]:
    """Gives the endpoint of a server whose reply to a chat request is `answer(request)`."""
    listing = {"data": [{"id": name, "max_model_len": window} for name in models]}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        wbufsize = -1

        def do_GET(self) -> None:
            self.reply(200 if self.path == "/v1/models" else 404, json.dumps(listing))

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/chat/completions":
                return self.reply(404, "{}")
            delta = {"content": answer(request)}
            chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
            events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
            self.reply(200, events, "text/event-stream")

        def reply(self, status: int, body: str, kind: str = "application/json") -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        # A thread would compete with the timing code for the interpreter's lock.
        process = multiprocessing.get_context("fork").Process(
            target=server.serve_forever, daemon=True
        )
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.terminate()
