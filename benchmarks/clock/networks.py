"""Small networks of the kinds that people train, drawn from a seed."""

import random
from itertools import pairwise

from onnx import ModelProto

from benchmarks.speed.networks import Stack


def ordinary_network(seed: int) -> ModelProto:
    draw = random.Random(seed)
    bits, classes = draw.choice([1, 2, 3, 4, 4, 6, 8]), draw.randint(2, 10)
    function = draw.choice([None, "Relu", "Relu", "Tanh"]) if bits > 2 else None
    input_bits = draw.choice([bits, 8])
    if draw.random() < 0.35:
        widths = [draw.randrange(8, 49, 4) for _ in range(draw.randint(2, 4))]
        stack = Stack(widths[:1], bits, input_bits, seed)
        for inputs, outputs in pairwise(widths):
            stack.dense(inputs, outputs)
            stack.activate(outputs, inputs, function)
        stack.dense(widths[-1], classes)
        return stack.model(classes)

    channels, side = draw.randint(1, 3), draw.choice([8, 12, 16])
    stack = Stack((channels, side, side), bits, input_bits, seed)

    def layer(inputs: int, outputs: int, size: int, group: int = 1) -> None:
        stack.convolve(inputs, outputs, size, pads=[size // 2] * 4, group=group)
        stack.activate(outputs, inputs * size**2, function)

    for kind in ("plain", *draw.choices(["plain", "separable", "residual"], k=draw.randint(0, 2))):
        if kind == "residual":
            skip = stack.end
            layer(channels, channels, 3)
            stack.append("Add", skip)
            stack.activate(channels, 4, function)
        elif kind == "separable":
            layer(1, channels, 3, group=channels)
            layer(channels, channels := draw.choice([4, 6, 8]), 1)
        else:
            layer(channels, channels := draw.choice([4, 6, 8]), 3)
        if side % 2 == 0 and draw.random() < 0.7:
            stack.append("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
            side //= 2
    if draw.random() < 0.3:
        stack.append("GlobalAveragePool")
        stack.activate(channels, 1)
        side = 1
    stack.append("Flatten")
    stack.dense(channels * side**2, classes)
    return stack.model(classes)
