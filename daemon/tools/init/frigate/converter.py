"""Fills a draft from Frigate's configuration, in two steps: the rules depend on the model and the streams' sizes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sightd.daemon.tools.init.draft import CameraDraft, Draft
from sightd.daemon.tools.init.frigate.rules import RulesConverter
from sightd.daemon.tools.init.frigate.settings import Setting
from sightd.daemon.tools.init.frigate.streams import PLACEHOLDER, Variables, camera_streams, is_restream

_TLS_FILES = {"tls_ca_certs": "ca_file", "tls_client_cert": "cert_file", "tls_client_key": "key_file"}


class FrigateConverter:
    def __init__(self, path: Path, draft: Draft) -> None:
        self._root, self._draft = Setting.read(path), draft
        self._variables = Variables(self._root)
        self._cameras = self._root["cameras"].children()

    def add_cameras_and_broker(self) -> None:
        if not self._cameras:
            raise self._root.error('it has no "cameras"; is this Frigate\'s configuration?')
        self._root["version"].value(str)
        self._draft.cameras += [self._camera(name, camera) for name, camera in self._cameras.items()]
        if self._root["mqtt"]["enabled"].value(bool, True) and self._root["mqtt"]["host"]:
            self._draft.outputs["mqtt"] = self._broker(self._root["mqtt"])
        self._add_clips()

    def add_rules(self, model_labels: Sequence[str]) -> None:
        for camera in self._draft.cameras:
            if camera.name in self._cameras:
                camera.keys |= RulesConverter(self._cameras[camera.name], self._root, model_labels, camera.size).keys()
        self._draft.left_out += self._root.left_out()

    def _camera(self, name: str, written: Setting) -> CameraDraft:
        address, keys = camera_streams(written, self._root, self._variables)
        camera = CameraDraft(name, address, "from Frigate", keys)
        detect = written["detect"].inheriting(self._root["detect"])
        if (fps := detect["fps"].value(float, 0)) > 0:
            keys["fps"] = fps
        is_enabled, detects = written["enabled"].value(bool, True), detect["enabled"].value(bool, True)
        if not is_enabled or not detects:
            keys["enabled"] = False
            camera.problem = "it is disabled, as it or its detection is in Frigate"
        elif unset := PLACEHOLDER.search(" ".join(map(str, (address, *keys.values())))):
            keys["enabled"] = False
            camera.problem = f"it is disabled until you put the value of {unset[1]} in the file"
        if is_restream(address) or is_restream(keys.get("record_source", "")):
            self._draft.notes.append(f"{name} reads Frigate's go2rtc, so that must run and publish port 8554")
        return camera

    def _add_clips(self) -> None:
        records = {name: camera["record"].inheriting(self._root["record"]) for name, camera in self._cameras.items()}
        if recorded := [name for name, record in records.items() if record["enabled"].value(bool, False)]:
            self._draft.outputs["clips"] = {} if len(recorded) == len(records) else {"cameras": recorded}
            self._draft.notes.append("sightd records a clip of each event, and no continuous video")

    def _broker(self, mqtt: Setting) -> dict[str, Any]:
        host, username = (self._variables.fill(mqtt[key].value(str, "")) for key in ("host", "user"))
        options = {
            "host": host,
            "port": mqtt["port"].value(int),
            "username": username,
            "password": self._variables.secret(mqtt["password"].value(str, "")),
            **{own: mqtt[key].value(str) for key, own in _TLS_FILES.items()},
        }
        options = {key: value for key, value in options.items() if value}
        if unset := PLACEHOLDER.search(str(options)):
            self._draft.notes.append(f"put the value of {unset[1]} in outputs.mqtt")
        elif host != "localhost" and not {".", ":"} & set(host):
            self._draft.notes.append(f'if the MQTT host "{host}" is a container\'s name, give its address instead')
        mqtt["topic_prefix"].leave_out("sightd has topics and Home Assistant entities of its own")
        return options
