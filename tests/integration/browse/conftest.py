import io
import json
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np
import pytest
from PIL import Image

from scenescore.browse.server import open_site


class Client:
    """Asks a running server what the page asks."""

    def __init__(self, address):
        self.address = address

    def raw(self, path, method="GET", headers=None, **values):
        if "box" in values:
            values |= zip(("left", "top", "right", "bottom"), values.pop("box"), strict=True)
        with urlopen(
            Request(f"{self.address}{path}?{urlencode(values)}", None, headers or {}, method=method)
        ) as reply:
            return reply.read()

    def ask(self, path, **values):
        return json.loads(self.raw(path, **values))

    def counts(self, **filters):
        return tuple(map(self.ask("listing", **filters)["counts"].get, ("tp", "fp", "fn")))

    def cards(self, **filters):
        """Those of every page."""
        cards, page = [], 0
        while items := self.ask("listing", page=page, **filters)["items"]:
            cards, page = cards + items, page + 1
        return cards

    def mark(self, card, verdict, **values):
        self.raw("mark", "POST", item=card["item"], **values, **({"verdict": verdict} if verdict else {}))

    def picture(self, box, **values):
        return np.array(Image.open(io.BytesIO(self.raw("picture", box=box, **values))).convert("RGBA"))


@contextmanager
def serving(folders):
    with open_site(folders) as site:
        thread = threading.Thread(target=site.serve)
        thread.start()
        try:
            yield Client(site.address)
        finally:
            site.server.should_exit = site.server.force_exit = True
            thread.join()


@pytest.fixture
def browse():
    """Starts a server on some runs, and stops any earlier one."""
    with ExitStack() as stack:

        def start(*runs):
            stack.close()
            return stack.enter_context(serving([getattr(run, "folder", run) for run in runs]))

        yield start
