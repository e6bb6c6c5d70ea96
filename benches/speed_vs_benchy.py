"""`dsh-bench speed` beside llama-benchy on one llama-server, and the server's own log. Prints Markdown.

    python benches/speed_vs_benchy.py target/release/dsh-bench PATH_TO_LLAMA_BENCHY

Both tools are timed to the same precision. llama-benchy has no rule for stopping, so it takes dsh-bench's largest
number of samples, and those after the one at which dsh-bench's rule would stop it are taken off its time.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from serving import ROOT, free_port, machine, server

MODEL, TOKENIZER = "smol:135M", "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, OUTPUT = "256", "32"
PRECISION, TRIALS = 0.03, 5
# Student's quantile by sample count.
T = dict(
    enumerate([4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201], 3)
)


@dataclass
class Rate:
    value: float
    margin: float
    n: int

    @staticmethod
    def of(samples: list[float]) -> "Rate":
        n = len(samples)
        margin = T[n] * statistics.stdev(samples) / n**0.5
        return Rate(statistics.mean(samples), margin, n)

    def __str__(self) -> str:
        return f"{self.value:.1f} ± {self.margin / self.value:.1%}, n={self.n}"


def timed(command: list[str]) -> tuple[str, float]:
    started = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout, time.monotonic() - started


def logged(log: Path, start: int) -> list[Rate]:
    """The rates of the full-sized requests from `start` on, as the server printed them."""
    lines = re.findall(
        r"(prompt)? eval time.*?/ +(\d+) tokens.*?([\d.]+) tokens per second",
        log.read_text()[start:],
    )
    read = [float(rate) for prompt, n, rate in lines if prompt and int(n) > 200]
    written = [float(rate) for prompt, n, rate in lines if not prompt and n == OUTPUT]
    return [Rate.of(read[-max(T) :]), Rate.of(written[-max(T) :])]


def ours(command: list[str]) -> tuple[list[Rate], float]:
    flags = f"--prompt {PROMPT} --output {OUTPUT} --precision {PRECISION * 100:.0f}"
    printed, seconds = timed([*command, "speed", MODEL, *flags.split()])
    point = json.loads(printed)["points"][0]
    rates = [point["prefillTokPerSec"], point["decodeTokPerSec"]]
    return [
        Rate(r["value"], (r["high"] - r["low"]) / 2, r["n"]) for r in rates
    ], seconds


def theirs(command: list[str], result: Path) -> tuple[list[Rate], float]:
    flags = f"--pp {PROMPT} --tg {OUTPUT} --exact-tg --no-cache --runs {max(T)} --skip-coherence --format json"
    _, seconds = timed([*command, "--save-result", str(result), *flags.split()])
    point = json.loads(result.read_text())["benchmarks"][0]
    read, written = (point[key]["values"] for key in ("pp_throughput", "tg_throughput"))
    for runs in T:
        rates = [Rate.of(read[:runs]), Rate.of(written[:runs])]
        if all(rate.margin <= PRECISION * rate.value for rate in rates):
            break
    seconds -= sum(int(PROMPT) / rate for rate in read[runs:])
    seconds -= sum(int(OUTPUT) / rate for rate in written[runs:])
    return rates, seconds


def row(name: str, rates: list[Rate], by_server: list[Rate], seconds: float) -> str:
    cells = [
        f"{rate} | {logged.value:.1f}"
        for rate, logged in zip(rates, by_server, strict=True)
    ]
    return f"| {name} | {' | '.join(cells)} | {seconds:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("benchy")
    args = parser.parse_args()
    work, port, text_port = Path(tempfile.mkdtemp()), free_port(), free_port()
    url, log = f"http://127.0.0.1:{port}", work / "server.log"
    backend = [str(ROOT / "scripts/backend.sh"), "llama", "135M", str(port)]
    # llama-benchy downloads its prompt text, so it is given ours.
    texts = [sys.executable, "-m", "http.server", str(text_port), "-b", "127.0.0.1"]
    with (
        server(backend, port, log),
        server([*texts, "-d", str(ROOT / "corpora")], text_port, work / "texts.log"),
    ):
        bench = [args.binary, "--endpoint", url, "--home", str(work), "--json"]
        benchy = [args.benchy, "--base-url", f"{url}/v1", "--model", MODEL]
        benchy += ["--tokenizer", TOKENIZER]
        benchy += ["--book-url", f"http://127.0.0.1:{text_port}/filler.txt"]
        while subprocess.run(bench, capture_output=True, check=False).returncode:
            time.sleep(0.5)
        print(f"{MODEL} on llama-server, {machine()}.")
        print(
            f"{PROMPT} + {OUTPUT} tokens, until the 95% intervals are within {PRECISION:.0%}.\n"
        )
        print(
            "| | prefill, tokens/s | by the server's log | decode, tokens/s | by the server's log | seconds |"
        )
        print("|---|---|---|---|---|---|")
        result, shares = work / "benchy.json", []
        for _ in range(TRIALS):
            start = len(log.read_text())
            rates, our_time = ours(bench)
            print(row("dsh-bench", rates, logged(log, start), our_time))
            start = len(log.read_text())
            rates, their_time = theirs(benchy, result)
            print(
                row("llama-benchy", rates, logged(log, start), their_time), flush=True
            )
            shares.append(our_time / their_time)
    print(
        f"\nAt the median, dsh-bench took {statistics.median(shares):.0%} of llama-benchy's time."
    )


if __name__ == "__main__":
    main()
