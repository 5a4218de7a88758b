"""Terms whose scales have a simple ratio are added without wide multipliers."""

from collections.abc import Mapping

import numpy as np

from finnlike.quantization.fitting.encoding import Encoding, in_step_with
from finnlike.quantization.measuring.calibration import Calibration
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.operators import SUMS
from finnlike.quantization.structure.placement import Group


def aligned_for_sums(
    flow: Flow,
    group_of: Mapping[str, Group],
    calibration: Calibration,
    given: Mapping[Group, Encoding],
) -> dict[Group, Encoding]:
    """The encodings, with the scales of each sum's terms in simple ratios.

    The terms follow the one that an earlier sum has settled, or else the one with the fewest
    scales.
    """
    encodings = dict(given)
    settled = {group for group, encoding in encodings.items() if encoding.lossless}
    for node in flow.nodes:
        if node.op_type not in SUMS:
            continue
        terms = [
            (group, calibration.numbers(group, name))
            for name in node.input
            if (group := group_of.get(name)) in encodings and group and node.name in group.readers
        ]
        terms.sort(key=lambda term: (term[0] not in settled, encodings[term[0]].scale.size))
        for group, numbers in terms[1:]:
            lead, _ = encodings[terms[0][0]].over(terms[0][1])
            own, lead = np.broadcast_arrays(numbers % encodings[group].scale.size, lead)
            beside = encodings[group].scale.copy()
            beside[own] = lead
            if group not in settled and (beside[own] == lead).all():
                encodings[group] = in_step_with(encodings[group], beside)
        settled.update(group for group, _ in terms)
    return encodings
