import socket
import sys
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
import yaml

from support.object_runs import boxes, shape_scene


@pytest.fixture
def run(score, tmp_path):
    return score(shape_scene(tmp_path, boxes((0, 0, 9, 9)), boxes((20, 0, 29, 9))))


def status(ask):
    with pytest.raises(HTTPError) as refusal:
        ask()
    return refusal.value.code


def test_only_the_printed_address_is_answered(run, browse):
    client = browse(run)
    address, card = urlsplit(client.address), client.cards()[0]
    assert address.hostname == "127.0.0.1"
    for path in ("", "listing", "wrong-token/listing"):
        assert status(lambda path=path: urlopen(f"http://{address.netloc}/{path}")) == 403
    for headers in (
        {"Host": "example.org"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
    ):
        assert status(lambda headers=headers: client.mark(card, "label", headers=headers)) == 403
    assert status(lambda: client.raw("mark", item=card["item"], verdict="label")) == 404
    assert not (run.folder / "marks.jsonl").exists()
    assert (
        client.ask("listing", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"})["total"]
        == 2
    )
    assert [status(lambda path=path: client.raw(path)) for path in ("../app.py", "summary.json")] == [
        404,
        404,
    ]
    for wrong in (
        {"scene": "x"},
        {"class": "x"},
        {"kind": "x"},
        {"page": -1},
        {"threshold": "nan"},
        {"right": 0},
    ):
        assert status(lambda wrong=wrong: client.ask("listing", **wrong)) == 400


def test_a_credential_in_a_stored_path_is_not_shown(run, browse, capfd):
    config = yaml.safe_load((run.folder / "config.yaml").read_text())
    config["scenes"][0]["image"] = {
        "path": "store://me:hunter2@bucket/image.tif"
    }  # no reader knows this scheme
    (run.folder / "config.yaml").write_text(yaml.safe_dump(config))
    client = browse(run)
    shown = client.raw("run") + client.raw("drawing") + "".join(capfd.readouterr()).encode()
    assert b"REDACTED" in shown
    assert b"hunter2" not in shown


def test_the_command_says_why_it_cannot_start(run, cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "can't be used" in cli("browse", run.folder, "--port", taken.getsockname()[1])[2]
    assert "no finished run" in cli("browse", "nowhere")[2]
    assert "one run or two" in cli("browse", *[run.folder] * 3)[2]
    monkeypatch.delitem(sys.modules, "scenescore.browse.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    code, _, errors = cli("browse", run.folder)
    assert (code, "scenescore[browse]" in errors) == (2, True)
