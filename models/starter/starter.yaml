version: 1
graph: starter.param
labels: [person, car, truck, bike, cat, dog, bird, animal]
head: nanodet
logits: true
colour: rgb
mean: 0
scale: 0.00392156862745098
resize: stretch
