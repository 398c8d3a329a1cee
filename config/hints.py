"""Says what to write for an unknown key or version, which is often Frigate's or Home Assistant's."""

import re
from collections.abc import Collection

from sightd.core.errors import suggest

# Each key, and other programs' words for it.
_SYNONYMS = {
    "source": ("ffmpeg", "input", "inputs", "path", "url", "stream", "stream_source", "mjpeg_url", "still_image_url"),
    "fps": ("framerate", "frame_rate"),
    "threshold": ("min_score", "confidence", "min_confidence", "score"),
    "min_score": ("threshold", "confidence", "min_confidence"),
    "labels": ("objects", "track", "classes", "targets"),
    "rules": ("filters",),
    "zones": ("required_zones",),
    "loiter": ("loitering_time",),
    "ignore": ("mask", "masks"),
    "masks": ("mask",),
    "rotation": ("rotate",),
    "transport": ("rtsp_transport",),
    "backend": ("detector", "detectors"),
    "threads": ("num_threads",),
    "host": ("broker", "server"),
    "username": ("user",),
    "node": ("client_id",),
    "ca_file": ("tls_ca_certs", "certificate"),
    "cert_file": ("tls_client_cert", "client_cert"),
    "key_file": ("tls_client_key", "client_key"),
}
# Words that no key here replaces: the words, a key by which their place is known, and the advice.
_ADVICE = (
    (("topic_prefix", "base_topic"), "node", 'topics always start with sightd/NODE, and "node" sets NODE'),
    (("tls_insecure",), "node", 'the certificate is always checked; give its CA as "ca_file"'),
    (("mqtt", "snapshots", "webhook", "history", "web", "socket"), "fps", 'put it under "outputs", at the top level'),
    (("record",), "fps", 'write "clips" under "outputs", at the top level'),
    (("verify_ssl",), "fingerprint", 'the certificate is always checked; trust it with "ca_file" or "fingerprint"'),
    (("authentication",), "fingerprint", "remove it; the camera says whether it wants Basic or Digest"),
    (("detect",), "fps", 'write "fps" in its place; the size follows the stream'),
    (("motion",), "pipeline", 'put it under "pipeline"'),
    (("mask", "masks"), "rules", 'write "rules: {any: {ignore: ...}}"'),
    (("go2rtc",), "cameras", 'give each camera its stream as "source"'),
    (("inertia",), "loiter", "remove it; a track must pass a zone's edge by a margin instead"),
    (("min_ratio", "max_ratio"), "min_width", "limit the width and the height instead"),
)


def hint_for_key(key: str, known: Collection[str]) -> str:
    word = key.casefold()
    for own, synonyms in _SYNONYMS.items():
        if word in synonyms and own in known:
            return f'did you mean "{own}"?'
    for words, neighbour, advice in _ADVICE:
        if word in words and neighbour in known:
            return advice
    return suggest(key, known)


def hint_for_version(stated: str) -> str:
    if re.match(r"0\.1\d", stated):
        return 'convert a file of Frigate\'s with "sightd init --from-frigate"'
    return "a later one needs a newer sightd"
