# Check this guess: RGB scaled by 1/255, resized by stretch.
# Check this guess: the labels in squares.names.
version: 1
graph: squares.param
size: 128x64
colour: rgb
mean: [0]
scale: [0.00392156862745098]
resize: stretch
outputs: [conv_0]
head: yolov3
anchors:
- [32, 32]
scale_x_y: [1]
new_coords: false
nms_iou: 0.45
labels: [red, green, blue]
