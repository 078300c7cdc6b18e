"""Pillow and `bincount` over pairs of PNG files, on a thread for each core. Usage: pillow_chips.py FOLDER"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tallies
from PIL import Image

folder = Path(sys.argv[1])


def score_chip(path):
    scores, truth = (np.asarray(Image.open(file)) for file in (path, folder / "truth" / path.name))
    return tallies.tally(scores, truth != 0)


with ThreadPoolExecutor(os.cpu_count()) as pool:
    counts = sum(pool.map(score_chip, folder.glob("scores/*.png")))
print(json.dumps({"overall.pixel": tallies.metrics(counts, "uint8")}))
