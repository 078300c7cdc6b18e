"""A web server that fails on demand, and moto's S3, both on loopback.

They run in processes of their own, because GDAL may hold the GIL while it waits for an answer.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import pytest

MOTO = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


class FlakyHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    lock = threading.Lock()

    def do_POST(self):
        """Take new orders, and tell what was asked for since the last ones."""
        self.server.orders = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        requests, self.server.requests = self.server.requests, []
        self.answer(200, json.dumps(requests).encode())

    def do_GET(self):
        orders = self.server.orders
        with self.lock:
            number = len(self.server.requests)
            self.server.requests.append([self.command, self.path, self.headers["Range"]])
        fault = orders["fault"] if 0 <= number - orders["after"] < orders["times"] else None
        path = Path(self.translate_path(self.path))
        if fault == "drop":
            self.close_connection = True
        elif isinstance(fault, int):
            self.answer(fault, b"")
        elif orders.get("login") not in (None, self.headers["Authorization"]):
            self.answer(401, b"", {"WWW-Authenticate": 'Basic realm="test"'})
        elif not path.is_file():
            self.answer(404, b"")
        else:
            self.send_file(path, fault)

    do_HEAD = do_GET

    def send_file(self, path, fault):
        content = path.read_bytes()
        headers = {"ETag": f'"{path.stat().st_mtime_ns}"', "Accept-Ranges": "bytes"}
        asked = fault != "no ranges" and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if asked:
            while int(asked[1]) > self.server.orders.get("stall_beyond", 1) * len(content):
                time.sleep(0.01)
            size, start = len(content), int(asked[1])
            content = content[start : int(asked[2] or size) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(content) - 1}/{size}"
        self.answer((206 if content else 416) if asked else 200, content, headers, fault == "cut")

    def answer(self, status, content, headers=None, cut=False):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.close_connection |= cut
        if self.command != "HEAD":
            with suppress(ConnectionError):
                self.wfile.write(content[: len(content) // 2] if cut else content)

    def log_message(self, *_):
        pass


class WebServer:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder

    def order(self, fault=None, after=0, times=10**9, **more):
        """Fail some requests with a status, "drop", "cut" or "no ranges". Returns the requests so far.

        `stall_beyond` holds back all but that share of each file, and `login` asks for that Authorization.
        """
        orders = {"fault": fault, "after": after, "times": times, **more}
        with urlopen(self.url, json.dumps(orders).encode()) as response:
            return json.load(response)


@contextmanager
def serving(*arguments):
    """Run Python code that prints its port and serves until its input closes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *arguments], **pipes) as process:
        try:
            yield f"127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@contextmanager
def web_server(folder):
    with pytest.MonkeyPatch.context() as patch, serving(__file__, str(folder)) as address:
        patch.setenv("no_proxy", "127.0.0.1")
        yield WebServer(f"http://{address}", folder)


@contextmanager
def s3_bucket():
    """Yields a function that uploads a folder to s3://bucket/. Nothing looks for real credentials."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "dummy-key-id-for-tests",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret-for-tests",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "CPL_AWS_AUTODETECT_EC2": "NO",
            "AWS_HTTPS": "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        with serving("-c", MOTO) as address:
            patch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
            patch.setenv("AWS_S3_ENDPOINT", address)
            import boto3

            client = boto3.client("s3")
            client.create_bucket(Bucket="bucket")

            def upload(folder):
                for file in filter(Path.is_file, folder.rglob("*")):
                    key = file.relative_to(folder.parent).as_posix()
                    client.put_object(Bucket="bucket", Key=key, Body=file.read_bytes())
                return f"s3://bucket/{folder.name}"

            yield upload


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(FlakyHandler, directory=sys.argv[1]))
    server.orders, server.requests = {"fault": None, "after": 0, "times": 0}, []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()
