"""Compiles a model as a build does, and runs it with the build's own verification."""

import numpy as np

from finnlike.builder.source_model import import_source
from finnlike.dataflow.partition import read_partition
from finnlike.runtime.host import Host
from finnlike.transformation.lower import LowerToDataflow
from finnlike.transformation.streamline.translation import translate
from finnlike.verify._against_source import compare_with_source
from tests.core.graphs import onnxruntime_session


class Compiled:
    def __init__(self, model, datatype=None):
        self.source = import_source(model, datatype)
        translation = translate(self.source)
        self.checkpoints = translation.checkpoints
        self.model, _ = LowerToDataflow().apply(translation.model)
        self.host = Host(read_partition(self.model))
        self.design = self.host.design

    @property
    def ops(self):
        return [layer.op.op_type for layer in self.design.layers]

    @property
    def host_ops(self):
        partition = self.host.partition
        return {node.op_type for node in (*partition.before, *partition.after)}

    def feed(self, *frames):
        shaped = {
            name: np.asarray(values).reshape(-1, *tensor.shape)
            for (name, tensor), values in zip(self.host.inputs.items(), frames, strict=True)
        }
        return self.host.accept(shaped)

    def __call__(self, *frames):
        """Frames replace the batch axis. Gives the one output, or a list of them."""
        feed = self.feed(*frames)
        agreement = compare_with_source(self.source, self.checkpoints, self.host, feed)
        self.ties, self.near_tie = agreement.ties, agreement.near_tie
        return self.unverified(*frames)

    def unverified(self, *frames):
        host, feed = self.host, self.feed(*frames)
        inputs = dict(zip(self.design.inputs, host.to_streams(feed), strict=True))
        streams = self.design.reference(inputs)
        results = host.from_streams([streams[name] for name in self.design.outputs], feed)
        return _one_or_all([np.concatenate(y) for y in results.values()])


def _one_or_all(outputs):
    return outputs[0] if len(outputs) == 1 else outputs


def onnxruntime_outputs(model, *frames):
    session = onnxruntime_session(model)
    ports = session.get_inputs()
    results = [
        session.run(None, {p.name: x.reshape(p.shape) for p, x in zip(ports, frame, strict=True)})
        for frame in zip(*frames, strict=True)
    ]
    return _one_or_all([np.concatenate(each) for each in zip(*results, strict=True)])


def levels(low, high, *shape, seed=0):
    """Random whole numbers as floats. Of many frames, the last two are all low and all high."""
    values = np.random.default_rng(seed).integers(low, high + 1, shape).astype(np.float32)
    if len(values) > 8:
        values[-2], values[-1] = low, high
    return values


def quant(x, y, scale=1.0, bits=4, *, zero=0.0, signed=1, narrow=0, mode="ROUND"):
    """The text of a Quant node. Parameters are numbers, or the names of constants."""
    lines, names = [], []
    for role, value in (("scale", scale), ("zero", zero), ("bits", bits)):
        names.append(value if isinstance(value, str) else f"{y}_{role}")
        if not isinstance(value, str):
            lines.append(f"{names[-1]} = Constant<value = float {{{float(value)!r}}}>()")
    settings = f'signed = {signed}, narrow = {narrow}, rounding_mode = "{mode}"'
    return "\n".join([*lines, f"{y} = q.Quant<{settings}>({x}, {', '.join(names)})\n"])
