"""Starts and stops the servers that benchmarks run."""

import os
import platform
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stop(process: subprocess.Popen[bytes]) -> None:
    """Ends a process that has a session of its own, with its children."""
    for how in (signal.SIGINT, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, how)
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                continue


@contextmanager
def server(command: list[str], port: int, log: Path, **env: str) -> Iterator[int]:
    """Runs `command` until the block ends, and gives its process id once it listens."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            env=os.environ | env,
            start_new_session=True,
        )
    try:
        while not listens(port):
            if process.poll() is not None:
                raise SystemExit(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield process.pid
    finally:
        stop(process)


def machine() -> str:
    return f"{len(os.sched_getaffinity(0))} {platform.machine()} cores, {platform.system()}"
