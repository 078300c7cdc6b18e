"""Downloads a URL and keeps nothing: the bytes that reading each part of a file once would cost."""

import sys
from urllib.request import urlopen

with urlopen(sys.argv[1]) as response:
    while response.read(2**20):
        pass
print("{}")
