"""The hardware of one step of a recurrent node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from finnlike.core.integers import Range
from finnlike.dataflow.design import Design
from finnlike.transformation.allowances import OF_SIZE
from finnlike.transformation.streamline.drafting.arithmetic import add
from finnlike.transformation.streamline.drafting.curves import settled
from finnlike.transformation.streamline.drafting.draft import Draft, require_fit
from finnlike.transformation.streamline.drafting.splines import SMOOTH, through_spline
from finnlike.transformation.streamline.drafting.tails import to_nearest_integers
from finnlike.transformation.streamline.nodes._state_bounds import state_bounds
from finnlike.transformation.streamline.nodes.constants import translate_constant
from finnlike.transformation.streamline.nodes.elementwise import translate_pointwise
from finnlike.transformation.streamline.nodes.linear import translate_matmul
from finnlike.transformation.streamline.nodes.movement import translate_move
from finnlike.transformation.streamline.nodes.quantizing import translate_quantizer
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import (
    MAXIMUM,
    Interval,
    Reals,
    as_ramp,
    bounds,
    clip,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Curve,
    Live,
    Shape,
    Stream,
    Unmappable,
    View,
)
from finnlike.transformation.streamline.values.precision import beyond_noise

# No step may leave a state further off than this, whatever its size. Its range has room for that.
STEP_ERROR = OF_SIZE

_TRANSLATORS = {"Gather": translate_move, "MatMul": translate_matmul, "Quant": translate_quantizer}
_OFF_THE_GRID = (
    "its initial state is not on the levels of that state's quantizer; quantize it with that"
)


@dataclass(frozen=True, eq=False)
class StateForm:
    """How a state is held in every step: as `scale * code + bias`.

    It is `exact` if the codes are a quantizer's, and not fixed point.
    """

    scale: Reals
    bias: Reals
    codes: Range
    exact: bool

    def on(self, view: View) -> Affine:
        return Affine.of(view, self.scale, self.bias)

    def as_input(self, name: str, shape: Shape) -> Affine:
        stream = Stream(name, self.codes.datatype, math.prod(shape), self.codes)
        return self.on(View.of(stream, shape))

    def of_constant(self, values: Reals) -> Reals:
        codes = (values - self.bias) / self.scale
        whole: Reals = np.rint(codes)
        inside = self.codes.least <= whole.min() and whole.max() <= self.codes.most
        if self.exact and (not inside or beyond_noise(whole, codes, np.abs(codes) + 1).any()):
            raise Unmappable(_OFF_THE_GRID)
        return whole

    def of(self, draft: Draft, value: Live) -> View:
        """The value's codes, row by row on a stream of their own."""
        if self.exact:
            whole = settled(draft, value)
            factors, offsets = whole.scale / self.scale, (whole.bias - self.bias) / self.scale
            for each in (factors, offsets):
                if beyond_noise(np.rint(each), each, np.abs(each) + 1).any():
                    raise Unmappable(_OFF_THE_GRID)
        else:
            value = value if as_ramp(value.expression) else settled(draft, value)
            codes = clip(value.expression / self.scale, self.codes.least, self.codes.most)
            whole = to_nearest_integers(draft, Curve(value.view, codes), whole=False)
            factors, offsets = whole.scale, whole.bias
        view = draft.in_order(draft.scaled(whole.view, np.rint(factors), np.rint(offsets)), (0, 1))
        reach = view.stream.range
        if self.exact and (reach.least < self.codes.least or reach.most > self.codes.most):
            raise Unmappable(_OFF_THE_GRID)
        return view


def state_forms(
    cell: Source, x: Affine, starts: Sequence[Live | Reals], steps: int
) -> list[StateForm]:
    """The form of each state: its quantizer's levels, or fixed point over all it can reach."""
    ends = [cell.producers[name] for name in cell.outputs]
    if all(node.op_type == "Quant" for node in ends):
        quantizers = (cell.quantization_at(node).quantizer for node in ends)
        return [StateForm(q.scale, q.bias, Range.of(*q.limits), True) for q in quantizers]
    forms, intervals = [], [_bounds_over_rows(each) for each in starts]
    for low, high in state_bounds(cell, _bounds_over_rows(x), intervals, steps, STEP_ERROR):
        require_fit(max(-low, high))
        unit = 2.0 ** (math.frexp(max(-low, high))[1] + 2 - cell.draft.widths.value)
        codes = Range.of(math.floor(low / unit), math.ceil(high / unit))
        forms.append(StateForm(np.array(unit), np.zeros(()), codes, False))
    return forms


def _bounds_over_rows(value: Live | Reals) -> Interval:
    if isinstance(value, np.ndarray):
        return value.min(axis=0), value.max(axis=0)
    view = value.view
    ends = bounds(value.expression, view.bounds[0] - view.errors, view.bounds[1] + view.errors)
    low, high = (np.broadcast_to(end, view.shape) for end in ends)
    return low.min(axis=0), high.max(axis=0)


def translate_cell(cell: Source, x: Affine, forms: Sequence[StateForm]) -> list[Affine]:
    """Adds the cell's hardware, and gives the next states with the errors of one step."""
    first, *states = cell.executor.input_names
    cell.values[first] = x
    for name, form in zip(states, forms, strict=True):
        cell.values[name] = form.as_input(name, cell.shape(name))
    for node in cell.model.graph.node:
        if cell.executor.is_constant(node.output[0]):
            translate_constant(cell, node)
        elif node.op_type in SMOOTH and not forms[0].exact:
            cell.values[node.output[0]] = _smooth(cell, node)
        else:
            _TRANSLATORS.get(node.op_type, translate_pointwise)(cell, node)
    pairs = zip(cell.outputs, forms, strict=True)
    return [form.on(form.of(cell.draft, cell.live(name))) for name, form in pairs]


def _smooth(cell: Source, node: NodeProto) -> Affine:
    draft, x = cell.draft, cell.live(node.input[0])
    y = through_spline(draft, x, SMOOTH[node.op_type])
    if node.op_type != "Elu":
        return y
    rising = settled(draft, Curve(x.view, MAXIMUM(x.expression, 0)))
    return add(draft, rising, replace(y, scale=y.scale * setting(node, "alpha", 1.0)))


def body_of(cell: Source, results: Sequence[Stream]) -> Design:
    """The cell as a design with these outputs."""
    outputs = tuple(stream.name for stream in results)
    return Design(cell.draft.layers_behind(outputs), tuple(cell.executor.input_names), outputs)
