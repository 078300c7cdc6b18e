"""Starts `scenescore browse` on a run, and times what the page asks for when it is panned and filtered.

python benchmarks/probes/browsing.py RUN_DIR [RUN_DIR]
"""

import json
import random
import subprocess
import sys
import time
from statistics import median
from urllib.parse import urlencode
from urllib.request import urlopen

import psutil

WIDTH, ASPECT = 1200, 0.75  # of the map on a laptop


def ask(path: str, **values: object) -> dict:
    with urlopen(f"{address}{path}?{urlencode(values)}") as response:
        return json.load(response)


def view(x: float, y: float, side: float) -> dict:
    across, down = side / 2, side / 2 * ASPECT
    return {"left": x - across, "right": x + across, "top": y - down, "bottom": y + down, "width": WIDTH}


def milliseconds(*questions: tuple[str, dict]) -> int:
    begun = time.perf_counter()
    for path, values in questions:
        ask(path, **values)
    return round((time.perf_counter() - begun) * 1000)


def peak_megabytes(pid: int) -> int:
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) // 1024


start = time.perf_counter()
server = subprocess.Popen(
    [sys.executable, "-m", "scenescore", "browse", *sys.argv[1:]], stdout=subprocess.PIPE
)
try:
    address = server.stdout.readline().decode().strip()
    ask("run")
    left, top, right, bottom = ask("extent")
    whole = view((left + right) / 2, (top + bottom) / 2, max(right - left, (bottom - top) / ASPECT))
    counts = ask("listing")["counts"]
    figures = {"counts": counts, "start_seconds": round(time.perf_counter() - start, 1)}
    figures["start_cpu_seconds"] = round(sum(psutil.Process(server.pid).cpu_times()[:2]), 1)
    cards = random.Random(0).sample(ask("listing", sort="random")["items"], 12)
    sides = [(right - left) / 3**step for step in range(len(cards) // 2)] + [300, 1000, 2000] * 2
    filters = [{"threshold": 0.5}, {"threshold": 0.9, "show": "fn"}, {"show": "tp"}, {"size": 2}]
    filters += [{"kind": "on_background"}, {"low": 0.3, "high": 0.6}, {"sort": "random", "page": 5000}]
    times = {
        "pan": [milliseconds(("drawing", view(*c["box"][:2], s))) for c, s in zip(cards, sides, strict=True)],
        "filter": [milliseconds(("listing", chosen)) for chosen in filters],
        "filter_and_map": [
            milliseconds(("listing", chosen), ("drawing", chosen | whole)) for chosen in filters
        ],
        "card": [milliseconds(("item", {"item": card["item"]})) for card in cards],
    }
    if len(sys.argv) > 2:
        times["swap"] = [
            milliseconds(("listing", {"run": run}), ("drawing", whole | {"run": run})) for run in (0, 1)
        ]
    figures |= {f"{name}_ms": {"median": median(each), "most": max(each)} for name, each in times.items()}
    print(json.dumps(figures | {"peak_megabytes": peak_megabytes(server.pid)}))
finally:
    server.terminate()
    server.wait()
