"""The largest model that is accepted. Each limit is far above what fits an FPGA."""

import math
from collections.abc import Sequence

from finnlike.errors import InputError

MAX_NODES = 200_000
MAX_RANK = 16
MAX_CONSTANT_ELEMENTS = 2**28
# The generated code has positions in a frame as signed integers of 32 bits.
MAX_TENSOR_ELEMENTS = 2**31 - 1
# The limit for a stream that exists only inside a node's hardware, such as its windows.
MAX_INNER_ELEMENTS = 2**35
# The limit for the terms of a product of two streams, which are put in order one by one.
MAX_PRODUCTS = 2**26
MAX_MODEL_BYTES = 2**31 - 1  # What one protobuf message can hold.
MAX_BITS = 64


def check_shape(shape: Sequence[int], subject: str, limit: int = MAX_TENSOR_ELEMENTS) -> None:
    """Refuse a tensor before anything allocates it."""
    if len(shape) > MAX_RANK:
        raise InputError(f"{subject} has {len(shape)} axes, above the limit of {MAX_RANK}")
    if min(shape, default=0) < 0:
        raise InputError(
            f"{subject} has the impossible shape {list(shape)}; check the input shapes"
        )
    if math.prod(size or 1 for size in shape) > limit:
        raise InputError(
            f"{subject} has the shape {list(shape)}, above the limit of "
            f"{limit:,} elements; use a smaller model or input"
        )


def check_node_count(count: int) -> None:
    if count > MAX_NODES:
        raise InputError(f"the model has more than the limit of {MAX_NODES:,} nodes; split it")
