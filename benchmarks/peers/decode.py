"""The floor: decode every tile on all cores, and do nothing else. Usage: decode.py RASTER..."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from reading import opened, windows

tiles = [(path, window) for path in sys.argv[1:] for window in windows(opened(path))]
with ThreadPoolExecutor(os.cpu_count()) as pool:
    pixels = sum(pool.map(lambda tile: opened(tile[0]).read(window=tile[1]).size, tiles))
print(json.dumps({"pixels": pixels}))
