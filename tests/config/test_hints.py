import pytest

from sightd.core.errors import ConfigError, suggest

DOOR = "cameras:\n  door:\n    source: clip.mp4\n"


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (DOOR + "    min_score: 0.5", 'did you mean "threshold"?'),
        (DOOR + "    rules: {person: {min_score: 0.5}}", 'did you mean "threshold"?'),
        (DOOR + "    rules: {person: {mask: x}}", 'did you mean "ignore"?'),
        (DOOR + "    mask: x", 'write "rules: {any: {ignore: ...}}"'),
        (DOOR + "    objects: {track: [person]}", 'did you mean "labels"?'),
        (DOOR + "    zones: {a: {coordinates: '0,0,1,0,1,1', loitering_time: 4}}", 'did you mean "loiter"?'),
        (DOOR + "    rotate: 90", 'did you mean "rotation"?'),
        (DOOR + "    record: {enabled: true}", 'write "clips" under "outputs", at the top level'),
        ("cameras: {door: {source: 'https://door.local/', verify_ssl: false}}", '"ca_file" or "fingerprint"'),
        ("cameras: {door: {source: 'http://door.local/', authentication: digest}}", "Basic or Digest"),
        (DOOR + "version: 0.16-0", '"sightd init --from-frigate"'),
        (DOOR + "mqtt: {host: a}", 'put it under "outputs", at the top level'),
        (DOOR + "outputs: {mqtt: {host: a, topic_prefix: b}}", '"node" sets NODE'),
        (DOOR + "outputs: {mqtt: {host: a, user: b}}", 'did you mean "username"?'),
    ],
)
def test_another_programs_word_is_answered_by_its_meaning(load, text, hint):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert str(raised.value).endswith(hint)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("word", "other"),
    [("cat", "car"), ("goat", "boat"), ("yolo11n", "yolov3"), ("yolov8", "yolov3"), ("min_score", "min_area")],
)
def test_another_word_is_no_slip(word, other):
    assert suggest(word, [other]) == f"choose from {other}"


@pytest.mark.parametrize(("slip", "word"), [("dgo", "dog"), ("cars", "car"), ("porch", "Porch"), ("persom", "person")])
def test_a_slip_is_named(slip, word):
    assert suggest(slip, ["cat", word]) == f'did you mean "{word}"?'
