"""Runs in Home Assistant's environment: starts its core with the MQTT integration, and answers lines of JSON."""

import asyncio
import json
import logging
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.helpers import area_registry, device_registry
from homeassistant.setup import async_setup_component


async def start(folder, port):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    # Its web server would listen on every interface.
    hass.http = MagicMock()
    hass.config.components.update({"http", "file_upload"})
    assert await async_setup_component(hass, "homeassistant", {})
    await hass.async_start()
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        data={"broker": "127.0.0.1", "port": port, "protocol": "5"},
        version=2,
        minor_version=1,
        title="MQTT",
        source="user",
        options={},
        discovery_keys={},
        subentries_data=None,
        unique_id=None,
    )
    await hass.config_entries.async_add(entry)
    assert entry.state is config_entries.ConfigEntryState.LOADED, entry.reason
    return hass, entry


async def automate(hass, blueprint, inputs, notifications):
    (folder := Path(hass.config.path("blueprints/automation"))).mkdir(parents=True)
    shutil.copy(blueprint, folder)
    hass.services.async_register("notify", "phone", core.callback(lambda call: notifications.append(dict(call.data))))
    automation = {"alias": "Alert", "use_blueprint": {"path": Path(blueprint).name, "input": inputs}}
    assert await async_setup_component(hass, "automation", {"automation": [automation]})


async def serve(folder, port):
    hass, entry = await start(folder, int(port))
    notifications = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        match json.loads(line):
            case ["move_devices_to", name]:
                area, devices = area_registry.async_get(hass).async_create(name), device_registry.async_get(hass)
                for device in device_registry.async_entries_for_config_entry(devices, entry.entry_id):
                    devices.async_update_device(device.id, area_id=area.id)
            case ["call", service, entity_id]:
                await hass.services.async_call(*service.split("."), {"entity_id": entity_id}, blocking=True)
            case ["automate", blueprint, inputs]:
                await automate(hass, blueprint, inputs, notifications)
            case ["notifications"]:
                print(json.dumps(notifications), flush=True)
                continue
        states = {state.entity_id: {**state.attributes, "state": state.state} for state in hass.states.async_all()}
        print(json.dumps(states, default=str), flush=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(serve(*sys.argv[1:]))
