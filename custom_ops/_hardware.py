"""Registers the built-in hardware operators."""

from finnlike.core._hardware_node import register_hardware_op
from finnlike.custom_ops._clamp import Clamp
from finnlike.custom_ops._concat import Concat
from finnlike.custom_ops._depthwise import Depthwise
from finnlike.custom_ops._elementwise import Elementwise
from finnlike.custom_ops._external_lookup import ExternalLookup
from finnlike.custom_ops._fifo import Fifo
from finnlike.custom_ops._fork import Fork
from finnlike.custom_ops._loaded_matrix_vector import LoadedMatrixVector
from finnlike.custom_ops._lookup import Lookup
from finnlike.custom_ops._matrix_vector import MatrixVector
from finnlike.custom_ops._ratio import Ratio
from finnlike.custom_ops._reduce import Reduce
from finnlike.custom_ops._reorder import Reorder
from finnlike.custom_ops._requantize import Requantize
from finnlike.custom_ops._shuffle import Shuffle
from finnlike.custom_ops._square_root import SquareRoot
from finnlike.custom_ops._streamed_matrix_vector import StreamedMatrixVector
from finnlike.custom_ops._threshold import Threshold
from finnlike.custom_ops._width_converter import WidthConverter
from finnlike.custom_ops._window import Window
from finnlike.custom_ops._writable_threshold import WritableThreshold

OPERATORS = (
    *(MatrixVector, Depthwise, Reduce, Threshold, Requantize, Lookup, Clamp),
    *(Elementwise, Ratio, SquareRoot),
    *(Reorder, Window, Shuffle, Fork, Concat, WidthConverter, Fifo),
    *(StreamedMatrixVector, LoadedMatrixVector, WritableThreshold, ExternalLookup),
)

for _operator in OPERATORS:
    register_hardware_op(_operator)
