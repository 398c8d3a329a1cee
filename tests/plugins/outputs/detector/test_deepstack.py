import asyncio
import contextlib
import http.client
import io
import signal
import socket
import struct
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from starlette.requests import Request

from sightd.core.errors import SourceError
from sightd.core.records import Detection
from sightd.core.secret import Secret
from sightd.plugins.context import BusyError
from sightd.plugins.outputs.common import held_bytes
from sightd.plugins.outputs.deepstack import decoder
from sightd.plugins.outputs.deepstack.form import read_confidence, read_form
from sightd.plugins.outputs.deepstack.output import DeepstackOptions, DeepstackOutput
from sightd.plugins.outputs.deepstack.posted_picture import decode_picture
from tests.support.daemon import DEADLINE, wait_for
from tests.support.outputs.recorders import TOY_RENAMES, call, encoded, form, running_in_thread
from tests.support.servers import free_port
from tests.support.toy import cell_box, scene

PNG = encoded(scene())
EDGES = ("x_min", "y_min", "x_max", "y_max")


@contextlib.contextmanager
def serving(daemon, **options):
    with running_in_thread(
        DeepstackOutput(DeepstackOptions(port=(port := free_port()), rename=TOY_RENAMES, **options)), daemon
    ):
        yield port


@pytest.fixture
def port(daemon):
    with serving(daemon) as number:
        yield number


def predicted(answer):
    status, content = answer
    assert (status, content["success"], content["count"]) == (200, True, len(content["predictions"])), content
    assert all(type(found[edge]) is int for found in content["predictions"] for edge in EDGES)
    return [(found["label"], [found[edge] for edge in EDGES]) for found in content["predictions"]]


def refused(answer):
    status, content = answer
    assert content == {"success": False, "error": content["error"], "duration": 0}
    return f"{status} {content['error']}"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP"])
def test_boxes_are_whole_pixels_of_the_posted_picture(port, kind):
    for size in ((256, 128), (896, 512)):
        image = encoded(scene(size=size), kind, quality=95, method=0)
        assert predicted(call(port, *form(api_key="", image=image))) == [("dog", cell_box(size=size))]


def test_a_large_picture_reaches_the_engine_small():
    for kind in ("JPEG", "BMP"):
        picture = decode_picture(encoded(scene(size=(1001, 603)), kind), (128, 96))
        assert picture.frame.format.upright_size == (128, 96)
        assert picture.posted_box((0, 0, 128, 96)) == (0, 0, 1001, 603)


@pytest.mark.parametrize("kind", ["JPEG", "BMP"])
@pytest.mark.parametrize(
    ("size", "stretched", "letterboxed"),
    [
        ((1920, 1080), (416, 416), (416, 234)),
        ((1080, 1920), (416, 416), (234, 416)),
        ((1700, 2), (416, 2), (416, 1)),
        ((400, 300), (400, 300), (400, 300)),
    ],
)
def test_a_picture_shrinks_to_its_place_in_the_network_and_never_grows(kind, size, stretched, letterboxed):
    data = encoded(Image.new("RGB", size), kind)
    assert decode_picture(data, (416, 416)).frame.format.upright_size == stretched
    picture = decode_picture(data, (416, 416), letterbox=True)
    assert picture.frame.format.upright_size == letterboxed
    assert picture.posted_box((0, 0, *letterboxed)) == (0, 0, *size)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_analysed_upright_and_answered_as_stored(toy_detector, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    data = encoded(scene(column=0, row=1), exif=exif)
    picture = decode_picture(data, (256, 256))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert np.array_equal(picture.frame.planes[0].reshape(upright.shape), upright)
    (found,) = toy_detector.detect(picture.frame, 0.5).detections
    assert list(picture.posted_box(found.box)) == cell_box(column=0, row=1)


@pytest.mark.parametrize("seed", range(24))
def test_a_mark_is_answered_where_it_was_posted(seed):
    random = np.random.default_rng(seed)
    (exif := Image.Exif())[0x0112] = seed % 8 + 1
    size, network = random.integers(100, 1400, 2), (128, 96)
    x0, y0, x1, y1 = mark = (np.r_[random.uniform(0, 0.4, 2), random.uniform(0.6, 1, 2)] * np.tile(size, 2)).astype(int)
    grey = np.zeros(size[::-1], np.uint8)
    grey[y0:y1, x0:x1] = 255
    picture = decode_picture(encoded(grey, ("JPEG", "PNG")[seed % 3 // 2], exif=exif), network, letterbox=seed >= 12)
    seen = picture.frame.format.upright_size
    assert np.less_equal(seen, network).all()
    rows, columns = np.nonzero(picture.frame.planes[0][:, ::3] > 127)
    found = picture.posted_box((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))
    pixel = size / (seen[::-1] if exif[0x0112] > 4 else seen)
    assert (np.abs(found - mark) <= np.tile(pixel, 2) * 0.75 + 1).all()


def test_grey_palette_and_deep_pictures_keep_their_brightness():
    grey = Image.new("L", (8, 8), 102)
    for image in (grey, grey.convert("P"), grey.convert("RGBA"), np.full((8, 8), 102 * 257, np.uint16)):
        assert (decode_picture(encoded(image), (128, 128)).frame.planes[0] == 102).all()


def test_the_routes_that_recorders_call(port):
    assert predicted(call(port, *form(image=PNG), path="/v1/vision/custom/ipcam-general")) == [("dog", cell_box())]
    assert predicted(call(port, *form(image=encoded(0 * scene())))) == []
    assert call(port, path="/v1/vision/custom/list") == (200, {"success": True, "models": []})
    for path in ("/", "/v1/status/ping", "/v1/server/status/version", "/v1/status/updateavailable"):
        assert call(port, path=path, method="GET")[1]["success"]
    assert refused(call(port, path="/v1/vision/face")).startswith("404")
    assert refused(call(port, path="/v1/vision/detection/")).startswith("404")
    assert refused(call(port, method="GET")).startswith("405")


def test_the_best_twenty_above_the_callers_threshold_come_in_order(daemon, port):
    everything = [Detection("green", 1, n / 100, (n, 0, n + 1, 8)) for n in range(1, 51)]
    daemon.find = lambda _, threshold: [found for found in everything if found.score >= threshold]
    for fields, lowest in (({}, 40), ({"min_confidence": "0,48"}, 48), ({"min_confidence": "0.1"}, 31)):
        _, content = call(port, *form(image=PNG, **fields))
        scores = [found["confidence"] for found in content["predictions"]]
        assert scores == [n / 100 for n in range(50, lowest - 1, -1)]


def test_min_confidence_is_read_only_where_it_has_one_meaning():
    assert [read_confidence(text) for text in (b"", b" 0.25 ", b"0,25", b"25%", b"1", b"0")] == [
        0.4,
        0.25,
        0.25,
        0.25,
        1,
        0,
    ]
    for text in (b"40", b"1.5", b"-0.1", b"nan", b"high", b"140%", b"\xff"):
        with pytest.raises(SourceError, match="min_confidence"):
            read_confidence(text)


def test_the_key_is_checked_and_never_shown(daemon, caplog):
    with serving(daemon, api_key=Secret("sésame")) as port:
        for fields in ({}, {"api_key": ""}, {"api_key": "sésame!"}):
            assert refused(call(port, *form(image=b"junk", **fields))) == "401 the api_key is missing or wrong"
        assert predicted(call(port, *form(image=PNG, api_key="sésame"))) == [("dog", cell_box())]
    assert "api_key" in caplog.text
    assert "sésame" not in caplog.text
    assert str(DeepstackOutput(DeepstackOptions())) == "http://127.0.0.1:5000"
    with pytest.raises(ValueError, match="set api_key"):
        DeepstackOptions(host="0.0.0.0")


def claiming(width, height):
    head = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + head + struct.pack(">I", zlib.crc32(head)) + PNG[33:]


def test_junk_is_refused_with_its_cause(port):
    body, headers = form(image=PNG)
    for request, cause in [
        ((PNG, {"Content-Type": "image/png"}), "400 post a multipart"),
        ((b"--edge\r\n\0: \r\n", headers), "400 the form cannot be read"),
        ((body[:-20], headers), '400 the form has no file "image"'),
        (form(picture=PNG), '400 the form has no file "image"'),
        (form(image="text"), '400 the form has no file "image"'),
        (form(**{f"f{n}": "" for n in range(17)}), "400 the form cannot be read: Too many fields"),
        (form(image=PNG, **{f"f{n}": "" for n in range(16)}), "400 the form has more than the limit of 16"),
        (form(image=PNG, min_confidence="2"), "400 min_confidence"),
        (form(image=encoded(scene(), "TIFF")), "400 the image is not a picture"),
        (form(image=PNG[:100]), "400 the image is damaged"),
        (form(image=claiming(5000, 5000)), "400 the image is 5000x5000; the limit"),
        (form(image=claiming(50_000, 50_000)), "400 the image has more than the limit"),
        ((None, headers | {"Content-Length": "20000001"}), "413"),
        ((body, headers | {"Host": "elsewhere.invalid"}), "403"),
        ((body, headers | {"Origin": "http://elsewhere.invalid"}), "403"),
    ]:
        assert refused(call(port, *request)).startswith(cause)
    assert predicted(call(port, body, headers)) == [("dog", cell_box())]


SAMPLES = [form(image=encoded(scene(size=(16, 16)), kind))[0] for kind in ("JPEG", "PNG", "WEBP", "BMP")]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(SAMPLES), st.integers(0, 300), st.binary(min_size=1, max_size=4))
def test_a_damaged_form_gives_a_picture_or_a_clear_error(body, place, damage):
    async def receive():
        return {"type": "http.request", "body": body[:place] + damage + body[place + len(damage) :]}

    request = Request({"type": "http", "headers": [(b"content-type", b"multipart/form-data; boundary=edge")]}, receive)
    with contextlib.suppress(SourceError):
        picture = decode_picture(asyncio.run(read_form(request))["image"], (128, 128))
        assert [plane.shape for plane in picture.frame.planes] == picture.frame.format.plane_shapes


def test_a_large_picture_is_never_written_to_a_file(port, monkeypatch):
    spooled = []
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda file: spooled.append(file))
    image = encoded(scene(size=(2048, 1024)), "BMP")
    assert predicted(call(port, *form(image=image))) == [("dog", cell_box(size=(2048, 1024)))]
    assert spooled == []


def test_a_picture_waits_for_the_decoder_no_longer_than_max_wait_and_a_lost_decoder_is_replaced():
    async def run():
        with contextlib.closing(pictures := decoder.Decoder()):
            pictures.open()
            pictures._process.send_signal(signal.SIGSTOP)
            first = asyncio.create_task(pictures.decode(PNG, (128, 128), False, DEADLINE))
            await asyncio.sleep(0)
            with pytest.raises(BusyError, match="other pictures are being decoded"):
                await pictures.decode(PNG, (128, 128), False, 0.05)
            pictures._process.send_signal(signal.SIGCONT)
            assert (await first).size == (256, 128)
            pictures._process.kill()
            pictures._process.wait()
            assert (await pictures.decode(PNG, (128, 128), False, DEADLINE)).size == (256, 128)

    asyncio.run(run())


def test_a_small_file_cannot_take_much_memory_or_time(port, monkeypatch):
    small = Image.new("RGB", (16, 16))
    webp, jpeg = encoded(small, "WEBP", lossless=True), encoded(small, "JPEG", progressive=True, subsampling=0)
    large_webp = webp[:21] + struct.pack("<I", 4095 | 4095 << 14) + webp[25:]
    large_jpeg = jpeg.replace(b"\x08\x00\x10\x00\x10", b"\x08" + struct.pack(">HH", 6000, 6000))
    for image in (large_webp, large_jpeg):
        assert "limit of 80 MB" in refused(call(port, *form(image=image)))
    with monkeypatch.context() as patch:
        patch.setattr(decoder, "MAX_SECONDS", 0.01)
        padded = jpeg[:2] + b"\xff" * 5_000_000 + jpeg[2:]
        assert refused(call(port, *form(image=padded))) == "400 the image takes more than the limit of 0.01 s to decode"
    assert predicted(call(port, *form(image=PNG))) == [("dog", cell_box())]


def test_a_form_may_come_in_chunks_but_not_byte_by_byte(port):
    body, headers = form(image=encoded(scene(), "BMP"))
    chunks = (body[at : at + 256] for at in range(0, len(body), 256))
    assert predicted(call(port, chunks, headers)) == [("dog", cell_box())]
    with socket.create_connection(("127.0.0.1", port), DEADLINE) as raw:
        raw.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\nx\r\n" * 300)
        assert b" 400 " in raw.recv(100)


def test_guessing_the_key_is_slowed(daemon):
    with serving(daemon, api_key=Secret("sésame")) as port:
        assert [call(port, *form(image=PNG, api_key=str(guess)))[0] for guess in range(10)] == [401] * 10
        assert any(call(port, *form(image=PNG, api_key=str(guess)))[0] == 429 for guess in range(10, 30))


def test_a_fault_is_answered_in_json_too(daemon, port):
    daemon.find = lambda *_: 1 / 0
    assert refused(call(port, *form(image=PNG))).startswith("500 internal error")


def test_overload_is_refused_before_decoding(daemon, port):
    daemon.is_stalled = True
    with ThreadPoolExecutor(16) as pool:
        waiting = [pool.submit(call, port, *form(image=PNG)) for _ in range(16)]
        wait_for(lambda: daemon.waiting == 16)
        refusal = call(port, *form(image=b"junk, which is never looked at"))
        daemon.is_stalled = False
    assert refused(refusal) == "503 the detector is busy: 16 pictures are waiting already"
    assert [predicted(answer.result()) for answer in waiting] == [[("dog", cell_box())]] * 16


def test_a_caller_that_times_out_gives_up_its_place(daemon, port):
    daemon.is_stalled = True
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as hasty:
        hasty.request("POST", "/v1/vision/detection", *form(image=PNG))
        wait_for(lambda: daemon.waiting)
    wait_for(lambda: not daemon.waiting)


def test_the_bytes_held_are_limited_and_given_back(daemon, port, monkeypatch):
    body, headers = form(image=PNG)
    monkeypatch.setattr(held_bytes, "MAX_HELD_BYTES", len(body) + 10)
    monkeypatch.setattr(held_bytes, "SMALL_REQUEST_BYTES", 0)
    daemon.is_stalled = True
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(call, port, body, headers)
        wait_for(lambda: daemon.waiting)
        refusal = call(port, body, headers)
        daemon.is_stalled = False
    assert "bytes of requests are waiting" in refused(refusal)
    assert predicted(first.result()) == predicted(call(port, body, headers)) == [("dog", cell_box())]


def test_a_wrong_host_or_path_reaches_the_log_and_the_counts(daemon, port, caplog):
    body, headers = form(image=PNG)
    predicted(call(port, body, headers))
    assert refused(call(port, body, headers | {"Host": "cameras.example:5000"})).startswith("403")
    assert refused(call(port, body, headers, path="/v1/vision/detection/")).startswith("404")
    assert 'the Host "cameras.example:5000" is not known here; add its name to allowed_hosts' in caplog.text
    assert daemon.outcomes == ["answered", "failed", "failed"]


def test_it_answers_before_the_model_has_loaded(daemon):
    def refuse(*_):
        raise BusyError("the model is loading")

    daemon.find = refuse
    with running_in_thread(DeepstackOutput(DeepstackOptions(port=(port := free_port()))), daemon, start=False):
        assert refused(call(port, *form(image=PNG))) == "503 the model is loading"
    assert daemon.outcomes == ["refused"]
