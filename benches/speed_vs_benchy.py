"""`dsh-bench speed` beside llama-benchy on one llama-server, and the server's own log. Prints Markdown.

    python benches/speed_vs_benchy.py target/release/dsh-bench PATH_TO_LLAMA_BENCHY

Each tool takes the same number of samples, so that their times compare at the same precision.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from serving import ROOT, free_port, machine, server

MODEL, TOKENIZER = "smol:135M", "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, OUTPUT = "256", "32"
# Student's quantile by sample count.
T = dict(
    enumerate([4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201], 3)
)


def interval(samples: list[float]) -> str:
    mean = statistics.mean(samples)
    margin = T[len(samples)] * statistics.stdev(samples) / len(samples) ** 0.5
    return f"{mean:.1f} ({mean - margin:.1f}–{mean + margin:.1f})"


def timed(command: list[str]) -> tuple[str, float]:
    started = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout, time.monotonic() - started


def logged(log: Path, samples: int) -> str:
    """The rates of the last full-sized requests, as the server printed them."""
    pair = r"prompt eval time.*?/ +(\d+) tokens.*?([\d.]+) tokens per second.*?eval time.*?/ +(\d+) tokens.*?([\d.]+) tokens per second"
    requests = re.findall(pair, log.read_text(), re.DOTALL)
    full = [r for r in requests if int(r[0]) > 200 and r[2] == OUTPUT][-samples:]
    return " | ".join(interval([float(r[column]) for r in full]) for column in (1, 3))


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
        ours = [args.binary, "--endpoint", url, "--home", str(work), "--json"]
        while subprocess.run(ours, capture_output=True, check=False).returncode:
            time.sleep(0.5)
        printed, our_time = timed(
            [*ours, "speed", MODEL, "--prompt", PROMPT, "--output", OUTPUT]
        )
        point = json.loads(printed)["points"][0]
        rates = [point["prefillTokPerSec"], point["decodeTokPerSec"]]
        samples = rates[0]["n"]
        during_ours = logged(log, samples)
        flags = f"--pp {PROMPT} --tg {OUTPUT} --exact-tg --no-cache --runs {samples} --skip-coherence --format json"
        _, their_time = timed(
            [args.benchy, "--base-url", f"{url}/v1", "--model", MODEL]
            + ["--tokenizer", TOKENIZER, "--save-result", str(work / "benchy.json")]
            + ["--book-url", f"http://127.0.0.1:{text_port}/filler.txt", *flags.split()]
        )
        theirs = json.loads((work / "benchy.json").read_text())["benchmarks"][0]
        during_theirs = logged(log, samples)

    our_rates = [f"{r['value']:.1f} ({r['low']:.1f}–{r['high']:.1f})" for r in rates]
    their_rates = [
        interval(theirs[key]["values"]) for key in ("pp_throughput", "tg_throughput")
    ]
    print(f"{MODEL} on llama-server, {machine()}.")
    print(
        f"{samples} samples each of {PROMPT} + {OUTPUT} tokens, with 95% intervals.\n"
    )
    print("| | prefill, tokens/s | decode, tokens/s | seconds |\n|---|---|---|---|")
    print(f"| dsh-bench | {' | '.join(our_rates)} | {our_time:.1f} |")
    print(f"| the server's log meanwhile | {during_ours} | |")
    print(f"| llama-benchy | {' | '.join(their_rates)} | {their_time:.1f} |")
    print(f"| the server's log meanwhile | {during_theirs} | |")


if __name__ == "__main__":
    main()
