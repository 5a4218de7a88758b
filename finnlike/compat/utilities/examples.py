"""The networks, inputs and checks that FINN's tutorials take from `finn.util.test`."""

import os
import warnings
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import load_tensor_from_string, numpy_helper

from finnlike.compat.nodes.execution import execute_onnx
from finnlike.compat.nodes.kinds import PARTITION
from finnlike.compat.utilities.boards import alveo_part_map, part_map
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp
from finnlike.errors import InputError, suggestion

_SHAPES = {"cnv": (1, 3, 32, 32), **dict.fromkeys(("tfc", "sfc", "lfc"), (1, 1, 28, 28))}


def get_test_model(netname: str, wbits: int, abits: int, pretrained: bool) -> Any:
    """A network of `brevitas_examples`, which downloads the trained weights."""
    if (netname, wbits, abits) == ("mobilenet", 4, 4):
        package, name = "imagenet_classification", "quant_mobilenet_v1_4b"
    else:
        package, name = "bnn_pynq", f"{netname.lower()}_{wbits}w{abits}a"
    networks = import_module(f"brevitas_examples.{package}")
    if not hasattr(networks, name):
        raise InputError(f"Brevitas has no network {name!r}; {suggestion(name, dir(networks))}")
    return getattr(networks, name)(pretrained).eval()


def get_test_model_trained(netname: str, wbits: int, abits: int) -> Any:
    return get_test_model(netname, wbits, abits, pretrained=True)


def get_test_model_untrained(netname: str, wbits: int, abits: int) -> Any:
    return get_test_model(netname, wbits, abits, pretrained=False)


def get_trained_network_and_ishape(
    topology: str, wbits: int, abits: int
) -> tuple[Any, tuple[int, ...]]:
    return get_test_model_trained(topology.upper(), wbits, abits), _shape_of(topology)


def get_example_input(topology: str) -> NDArray[Any]:
    """The digit that comes with qonnx, or for "cnv" the picture in the clone at `$FINN_ROOT`."""
    shape = _shape_of(topology)
    if topology != "cnv":
        digit = files("qonnx.data") / "onnx/mnist-conv/test_data_set_0/input_0.pb"
        return numpy_helper.to_array(load_tensor_from_string(digit.read_bytes())).copy()
    picture = Path(
        os.environ.get("FINN_ROOT", ""), "src/finn/qnn-data/cifar10/cifar10-test-data-class3.npz"
    )
    if picture.is_file():
        return np.asarray(np.load(picture)["arr_0"], np.float32)
    warnings.warn("the picture is random, since $FINN_ROOT is no clone of FINN", stacklevel=2)
    return np.random.default_rng(0).integers(256, size=shape).astype(np.float32)


def _shape_of(topology: str) -> tuple[int, ...]:
    if topology not in _SHAPES:
        raise InputError(f"the topology {topology!r} is unknown; {suggestion(topology, _SHAPES)}")
    return _SHAPES[topology]


def resize_smaller_side(target_pixels: int, img: Any) -> Any:
    """A Pillow image, scaled bilinearly so that its smaller side has this many pixels."""
    size = [int(side * target_pixels / min(img.size)) for side in img.size]
    return img.resize(size, import_module("PIL.Image").Resampling.BILINEAR)


def crop_center(size: int, img: Any) -> Any:
    left, top = (round((side - size) / 2) for side in img.size)
    return img.crop((left, top, left + size, top + size))


def get_topk(vec: NDArray[Any], k: int) -> NDArray[Any]:
    return np.argsort(-vec.ravel().astype(np.float64), kind="stable")[:k]


def soft_verify_topk(invec: NDArray[Any], idxvec: NDArray[Any], k: int) -> bool:
    """Whether the indices are those of the `k` largest values, whichever way ties went."""
    values = invec.ravel()
    return np.array_equal(values[get_topk(values, k)], values[idxvec.ravel().astype(int)])


def load_test_checkpoint_or_skip(filename: str | os.PathLike[str]) -> ModelWrapper:
    if "PYTEST_CURRENT_TEST" in os.environ and not Path(filename).is_file():
        import_module("pytest").skip(f"no earlier step has made {filename}")
    return ModelWrapper(filename)


def get_build_env(board: str, target_clk_ns: float) -> dict[str, Any]:
    if board not in part_map:
        raise InputError(f"the board {board!r} is unknown; {suggestion(board, part_map)}")
    is_alveo = board in alveo_part_map
    module, name = ("vitis_build", "VitisBuild") if is_alveo else ("make_zynq_proj", "ZynqBuild")
    build = getattr(import_module(f"finn.transformation.fpgadataflow.{module}"), name)
    return {
        "kind": "alveo" if is_alveo else "zynq",
        "part": part_map[board],
        "build_fxn": build(board, target_clk_ns),
    }


def execute_parent(
    parent_path: str | os.PathLike[str],
    child_path: str | os.PathLike[str],
    input_tensor_npy: NDArray[Any],
    return_full_ctx: bool = False,
) -> Any:
    parent = ModelWrapper(parent_path)
    for node in parent.get_nodes_by_op_type(PARTITION):
        getCustomOp(node).set_nodeattr("model", os.fspath(child_path))
    results = execute_onnx(
        parent, {parent.get_first_global_in(): input_tensor_npy}, return_full_ctx
    )
    return results if return_full_ctx else results[parent.get_first_global_out()]
