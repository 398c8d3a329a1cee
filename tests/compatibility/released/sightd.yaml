model: model/squares.yaml
cameras:
  door:
    source: walk
    fps: 5
    zones: {porch: [[0.55, 0], [1, 0], [1, 1], [0.55, 1]]}
    lines: {gate: [[0.4, 0], [0.4, 1]]}
  Back Yard: {source: standing.png, loop: true, fps: 5}
outputs:
  socket: {path: s.sock}
  history: {path: history.db, max_days: 36500}
  snapshots: {path: snapshots, max_days: 36500}
