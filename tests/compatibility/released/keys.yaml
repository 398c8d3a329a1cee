outputs:
  deepstack: [host, port, allowed_hosts, allow_unauthenticated, labelmap, rename,
    max_wait, api_key, max_detections]
  frigate: [labelmap, rename, max_wait, endpoint, allow_unauthenticated, input_pixel_format]
  history: [path, max_days, max_megabytes]
  jsonl: [path, types, cameras, labels, min_score, max_megabytes, old_files]
  mqtt: [host, port, username, password, tls, ca_file, cert_file, key_file, node,
    discovery, discovery_prefix, pictures]
  snapshots: [path, max_days, max_megabytes, longest_side, draw_box]
  socket: [path]
  web: [host, port, allowed_hosts, allow_unauthenticated, token, fps, longest_side]
  webhook: [url, kinds, phases, labels, cameras, zones, lines, token, headers, ca_file,
    timeout, max_age]
sources:
  demo: [loop]
  folder: [loop]
  mjpeg: [username, password, skip_damaged]
  picamera2: [rotation, hflip, vflip, resolution, format, controls]
  rtsp: [username, password, skip_damaged, transport]
  v4l2: [rotation, hflip, vflip, resolution, format]
  video: [loop]
stages:
  filter: []
  lines: [margin]
  motion: [sensitivity, min_area, masks, look_every, linger]
  moved: [distance]
  second_look: [crops]
  track: [confirm_frames, confirm_after, patience, parked_patience, weak_share]
  visits: []
  zones: [margin, delay]
