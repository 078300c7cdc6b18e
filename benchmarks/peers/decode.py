"""The floor: decode every tile on all cores, and do nothing else. Usage: decode.py SCORES"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from reading import opened, windows

path = sys.argv[1]
with ThreadPoolExecutor(os.cpu_count()) as pool:
    pixels = sum(pool.map(lambda window: opened(path).read(window=window).size, windows(opened(path))))
print(json.dumps({"pixels": pixels}))
