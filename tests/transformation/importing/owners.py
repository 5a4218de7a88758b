"""Holds a drawn node against onnxruntime, qonnx or ONNX's reference, run on the original file.

`python -m tests.transformation.importing.owners FIRST COUNT [OPERATOR ...]` tries more seeds.
"""

import re
import sys
import tempfile
import warnings
from collections import Counter
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from qonnx.core.datatype import DataType as QonnxType
from qonnx.core.modelwrapper import ModelWrapper as QonnxModel
from qonnx.custom_op.registry import getCustomOp

from finnlike.backend.driver.package.description import DriverError
from finnlike.builder.source_model import import_source
from finnlike.core.execution.executor import Executor
from finnlike.core.graph.op_groups import PER_SAMPLE, POINTWISE
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.onnx_exec import execute_onnx
from finnlike.dataflow.partition import read_partition
from finnlike.errors import InputError
from finnlike.runtime.host import Host
from finnlike.transformation.lower import LowerToDataflow
from tests.backend.driver.transports import driver_of
from tests.core.graphs import QONNX, onnxruntime_session
from tests.transformation.importing.drawn import CONTRIB, MAKERS, Draw

FRAMES = 4
CODES = (np.int8, np.uint8, np.int16)  # Their whole range is tried.
NEVER_ON_THE_HOST = ("Conv", "ConvTranspose", "Gemm", "MatMul", "XnorPopcountMatMul")
NEVER_ON_THE_HOST += ("GRU", "LSTM", "RNN")
ALWAYS_BY_FRAME = (PER_SAMPLE | POINTWISE) - {"PRelu"}
UNSUPPORTED = "[Oo]pset|NOT_IMPLEMENTED|precision|Pad should be smaller"
STATED_LIMITS = "can only run on the host|nothing but padding|mean of an integer"


def model_around(draw, nodes, source, outputs, shape=None, **constants):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(draw.dtype))
    graph = helper.make_graph(
        nodes,
        "drawn",
        [helper.make_tensor_value_info(source, kind, shape or draw.shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [*draw.constants, *(numpy_helper.from_array(v, k) for k, v in constants.items())],
    )
    versions = {"": draw.opset, CONTRIB: 1, QONNX: 1}
    imports = [helper.make_opsetid(*entry) for entry in versions.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def by_qonnx(proto, frames):
    """Its pools run on onnxruntime, which can lag behind the IR version that onnx writes."""
    model, make_model = QonnxModel(proto), helper.make_model
    model.set_tensor_datatype("x", QonnxType["INT8"])
    node = model.graph.node[0]
    constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
    contexts = [constants | {"x": x, "y": np.zeros(x.shape, np.float32)} for x in frames]
    with patch.object(helper, "make_model", lambda g, **k: make_model(g, **k | {"ir_version": 10})):
        for context in contexts:
            getCustomOp(node, 2 if len(node.input) == 6 else 1).execute_node(context, model.graph)
    return [context["y"] for context in contexts]


def by_onnxruntime(proto, frames):
    """It lags behind the newest opsets, so those are lowered to the last that changed a node."""
    model = ModelWrapper(proto, make_deepcopy=True)
    opset = model.model.opset_import[0]
    if opset.version > 23:
        schemas = [defs.get_schema(node.op_type, opset.version) for node in proto.graph.node]
        opset.version = max(23, *(schema.since_version for schema in schemas))
    try:
        session = onnxruntime_session(model)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        if frames[0].dtype != np.float64:
            raise
        narrow = by_onnxruntime(_in_float32(model), np.float32(frames))
        return [np.float64(y) if y.dtype == np.float32 else y for y in narrow]
    return [session.run(["y"], {"x": x})[0] for x in frames]


def _in_float32(model):
    """onnxruntime lacks many operators in float64, and ONNX's reference has faults in some."""
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT
    del model.graph.value_info[:]
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.DOUBLE:
            values = np.float32(numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return model.model


def by_reference(proto, frames):
    reference = ReferenceEvaluator(proto)
    return [reference.run(["y"], {"x": x})[0] for x in frames]


def owners_results(draw, proto, frames):
    """The first of the owners that runs the file, and what it gives for each frame."""
    proto = ModelProto.FromString(proto.SerializeToString())
    if draw.by_specification:
        node = proto.graph.node[0]
        kept = [a for a in node.attribute if a.name not in ("auto_pad", "ceil_mode")]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute("pads", draw.by_specification)])
    with warnings.catch_warnings(action="ignore"):
        for owner in (by_qonnx,) if draw.domain == QONNX else (by_onnxruntime, by_reference):
            try:
                return owner.__name__, np.stack(owner(proto, frames))
            except Exception as error:  # They have no common class of errors.
                if not re.search(UNSUPPORTED, str(error)):
                    break
    return None, None


def assert_agrees(draw, ours, theirs, who):
    assert ours.shape == theirs.shape, f"{who}: {ours.shape} for {theirs.shape}"
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    if draw.tolerance == "a level":
        off = np.abs(ours - theirs)
        assert off.max() <= 1, f"{who}: {off.max()} levels"
    else:
        size = max(np.abs(theirs[np.isfinite(theirs)]).max(initial=0), 1)
        np.testing.assert_allclose(ours, theirs, 0, draw.tolerance * size, err_msg=who)


def integer_graph_results(model, frames):
    host = Host(read_partition(model))
    feed = host.accept(frames)
    inputs = dict(zip(host.design.inputs, host.to_streams(feed), strict=True))
    streams = host.design.reference(inputs)
    return host.from_streams([streams[name] for name in host.design.outputs], feed)


def in_the_fabric(draw, levels):
    """The integer graph's result, for the node between an input of integers and a product."""
    node, constants = helper.make_node, {"column": np.int64([-1, 1]), "three": np.float32([[3]])}
    is_wide = draw.dtype not in CODES
    nodes = [
        node("Mul", ["levels", "unit"], ["x"]) if is_wide else node("Identity", ["levels"], ["x"]),
        *draw.nodes,
        node("Cast", ["y"], ["real"], to=TensorProto.FLOAT),
        node("Reshape", ["real", "column"], ["each"]),
        node("MatMul", ["each", "three"], ["result"]),
    ]
    proto = model_around(draw, nodes, "levels", ["result"], unit=draw.dtype(draw.unit), **constants)
    low, high = draw.levels
    if low > 0:  # Such a range is no data type's.
        proto.graph.node[0].input[0] = "clipped"
        proto.graph.node.insert(0, node("Max", ["levels", "least"], ["clipped"]))
        proto.graph.initializer.append(
            numpy_helper.from_array(np.full(draw.shape, low, draw.dtype), "least")
        )
    datatype = f"{'INT' if low < 0 else 'UINT'}{(high - low).bit_length()}" if is_wide else None
    model = import_source(proto, datatype).transform(LowerToDataflow())
    return integer_graph_results(model, {"levels": levels})["result"] / 3


def in_the_driver(draw, frames):
    """The generated host code's result, for the node on a float input beside a small design."""
    nodes = [*draw.nodes, helper.make_node("MatMul", ["beside", "three"], ["result"])]
    proto = model_around(draw, nodes, "x", ["y", "result"], three=np.float32([[3, 1], [2, 5]]))
    proto.graph.input.append(helper.make_tensor_value_info("beside", TensorProto.FLOAT, [1, 2]))
    model = import_source(proto, {"beside": "INT4"}).transform(LowerToDataflow())
    with tempfile.TemporaryDirectory() as folder:
        feed = {"x": frames, "beside": np.zeros((len(frames), 1, 2), np.float32)}
        return driver_of(model, Path(folder)).execute(feed)["y"]


def with_batch(draw, frames, size):
    """With a symbolic or larger first axis, the model is refused unless its rows are frames."""
    proto = model_around(draw, draw.nodes, "x", ["y"], [size, *draw.shape[1:]])
    owner, together = owners_results(draw, proto, [np.concatenate(frames)])
    try:
        model = import_source(proto)
    except InputError as refusal:
        assert owner is None or "batch axis" in str(refusal)
        assert draw.op_type not in ALWAYS_BY_FRAME
        return "refused"
    if owner is None:
        return "takes one row only"
    ours = Executor(model).run({"x": frames})["y"]
    assert ours.size == together.size, "the rows are not frames"
    assert_agrees(draw, ours.reshape(together.shape), together, f"batch {size}")
    return "agrees"


def check(op_type, seed):
    """Returns what was compared."""
    draw = Draw(seed, op_type)
    if draw.dtype in CODES:
        draw.levels, draw.unit = (np.iinfo(draw.dtype).min, np.iinfo(draw.dtype).max), 1
    levels = draw.rng.integers(*draw.levels, (FRAMES, *draw.shape), endpoint=True).astype(
        draw.dtype
    )
    frames = levels * draw.dtype(draw.unit)
    proto = model_around(draw, draw.nodes, "x", ["y"])
    owner, expected = owners_results(draw, proto, frames)
    try:
        return _compare(draw, proto, levels, frames, owner, expected)
    except Exception as error:
        constants = {t.name: numpy_helper.to_array(t) for t in draw.constants}
        small = {name: value.tolist() for name, value in constants.items() if value.size < 9}
        text = " ".join(map(helper.printable_node, draw.nodes))
        error.add_note(
            f"seed {seed} {owner}: opset {draw.opset}, {frames.dtype}{draw.shape}, {text} {small}"
        )
        raise


def _compare(draw, proto, levels, frames, owner, expected):
    if owner is None or not expected.size:
        try:
            in_the_fabric(draw, levels)
        except InputError:
            return ["no owner gives a result: refused"]
        return ["no owner gives a result: built"]
    done = [f"judged {owner.replace('_', ' ')}"]
    as_stored = np.stack([execute_onnx(ModelWrapper(proto), {"x": x})["y"] for x in frames])
    assert as_stored.dtype == expected.dtype
    assert_agrees(draw, as_stored, expected, "as stored")
    model = import_source(proto)
    assert model.get_tensor_shape("y") == list(expected.shape[1:])
    assert_agrees(draw, Executor(model).run({"x": frames})["y"], expected, "imported")
    if draw.domain != QONNX:
        done += [f"batch {size}: {with_batch(draw, frames, size)}" for size in ("N", FRAMES)]
    try:
        assert_agrees(draw, in_the_fabric(draw, levels).reshape(expected.shape), expected, "fabric")
        done.append("fabric agrees")
    except InputError as refusal:
        if not re.search(STATED_LIMITS, str(refusal)):
            raise
        done.append("fabric refuses, as the manual says")
    bounded = draw.op_type != "Trunc" or len(draw.nodes[0].input) == 6
    if draw.dtype not in CODES and draw.op_type not in NEVER_ON_THE_HOST and bounded:
        try:
            assert_agrees(
                draw, in_the_driver(draw, frames).reshape(expected.shape), expected, "host"
            )
            done.append("driver agrees")
        except DriverError as refusal:
            assert re.search("no bfloat16|(Im2Col|NHWC|Pool2d).* lacks this operator", str(refusal))
    return done


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    outcomes = Counter()
    onnxruntime.set_default_logger_severity(4)
    for seed, op_type in product(range(first, first + count), sys.argv[3:] or MAKERS):
        try:
            outcomes.update(check(op_type, seed))
        except Exception as fault:
            outcomes["FAULT"] += 1
            said = " ".join(str(fault).split())[:200]
            print(
                *getattr(fault, "__notes__", [op_type, seed]),
                f"\n    {type(fault).__name__}: {said}",
            )
    print(*(f"{number:7} {what}" for what, number in sorted(outcomes.items())), sep="\n")
    sys.exit(outcomes["FAULT"] > 0)
