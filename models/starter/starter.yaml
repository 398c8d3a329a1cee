version: 1
graph: starter.param
labels: [person, car, truck, bike, animal]
