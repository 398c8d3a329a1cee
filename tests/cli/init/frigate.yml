version: 0.16-0
mqtt:
  host: broker.local
  port: 1884
  user: frigate
  password: "{FRIGATE_MQTT_PASSWORD}"
  topic_prefix: nvr
detectors:
  coral: {type: edgetpu, device: usb}
record: {enabled: true}
environment_vars:
  FRIGATE_HOST: yard.local
go2rtc:
  streams:
    yard_sub:
      - ffmpeg:yard_sub#audio=opus
      - rtsp://viewer:a%40b@{FRIGATE_HOST}/sub#backchannel=0
detect: {fps: 4}
objects:
  track: [person, car, package]
  filters:
    person: {min_area: 9216, threshold: 0.8}
cameras:
  door:
    ffmpeg:
      inputs:
        - {path: "rtsp://admin:p@ss/#%41@door.local:554/main", roles: [record]}
        - path: rtsp://admin:p@ss/#%41@door.local:554/sub?channel=1&subtype=1
          roles:
            - detect
    motion:
      mask: 0,0,0.3,0,0.3,0.1,0,0.1
      contour_area: 20
    objects:
      mask:
        - 0.9,0.9,1.002,0.9,1,1
      filters:
        person:
          max_area: 0.5
          mask:
            statue: {coordinates: "0,0.5,0.1,0.5,0.1,0.6"}
            old: {enabled: false, coordinates: "0,0,1,0,1,1"}
    zones:
      porch:
        coordinates: 0.123,0.456,0.789,0.456,0.789,1,0.123,1
        objects: person
        loitering_time: 10
        inertia: 3
      parcels: {coordinates: "0,0,1,0,1,1", objects: [package]}
      knot: {coordinates: "0,0,1,1,1,0,0,1"}
  yard:
    ffmpeg:
      inputs:
        - path: rtsp://127.0.0.1:8554/yard_sub?video
          input_args: preset-rtsp-restream
    detect: {width: 640, height: 360, fps: 2}
    objects: {track: [person]}
    zones:
      "null":
        coordinates: ["0,180", "320,180", "320,360"]
  attic:
    enabled: False
    ffmpeg: {inputs: [{path: rtsp://attic.local/1}]}
