import io
import re
import stat
from pathlib import Path

from sightd.core.secret import Secret

URL = "json://me:p%40ss@127.0.0.1:1/a,b?x=#1"


def test_the_answer_becomes_the_output_in_a_private_file(init, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f" {URL}\r\n".encode())))
    done = init("--offline", "--notify")
    assert [output.options.urls for output in done.load().outputs if output.name == "notify"] == [(Secret(URL),)]
    assert stat.S_IMODE(Path("sightd.yaml").stat().st_mode) == 0o600
    assert "notify --test sightd.yaml" in done.output
    assert URL not in done.output + done.errors


def test_otherwise_a_comment_offers_it(init):
    done, path = init("--offline"), Path("sightd.yaml")
    path.write_text(re.sub("# (notify: .*)ntfys://HOST", r"\1json://127.0.0.1", path.read_text()))
    assert "notify" in [output.name for output in done.load().outputs]
