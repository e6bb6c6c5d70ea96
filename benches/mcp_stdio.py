"""An MCP client with as little work of its own as Python allows."""

import itertools
import json
import subprocess
from pathlib import Path
from typing import Any


class Client:
    def __init__(self, command: list[str], folder: Path) -> None:
        self.process = subprocess.Popen(
            [*command, "mcp"], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.ids = itertools.count(1)
        client = {"name": "bench", "version": "1"}
        self.call(
            "initialize",
            {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client},
        )
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        line = json.dumps({"jsonrpc": "2.0"} | message) + "\n"
        self.process.stdin.write(line.encode())
        self.process.stdin.flush()

    def call(self, method: str, params: dict[str, Any]) -> Any:
        assert self.process.stdout
        self.send({"id": next(self.ids), "method": method, "params": params})
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply or reply["result"].get("isError"):
            raise SystemExit(f"{method} failed: {reply}")
        return reply["result"]

    def hang_up(self) -> None:
        """Tells the server to end, without waiting for it."""
        assert self.process.stdin
        self.process.stdin.close()
