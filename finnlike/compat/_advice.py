"""What to use in place of a name of FINN's that has no equivalent."""

from difflib import get_close_matches

from finnlike.compat._names import MODULES, children

# The remedy for a name that holds one of these words. The first to match counts.
_INSTEAD = {
    "pyverilator xsi rtlsim vcd": "use SetExecMode('rtlsim'), or Accelerator.pyverilator()",
    "fifo FIFO": "FIFO depths are computed; InsertAndSetFIFODepths shows them",
    "custom_op": (
        "getCustomOp(node) wraps a hardware node, and finnlike.hardware defines new operators"
    ),
    "convert_to_h": "any of the Infer... conversions converts every layer",
    "streamline transformation.qonnx": (
        "leave it out, since the conversion to hardware nodes streamlines the whole model"
    ),
    "analysis": "use `finnlike inspect`, or the reports of an estimate-only build",
}
_IN_GENERAL = "build_dataflow_cfg and finnlike.build compile a model without custom steps"


def advice(name: str) -> str:
    """The message for a module, or a name in one, that finnlike lacks."""
    parent, _, last = name.rpartition(".")
    homes = [module for module, names in MODULES.items() if last in names]
    beside = [*MODULES.get(parent, ()), *children(parent)]
    if homes:
        remedy = f"import it from {homes[0]}"
    elif near := get_close_matches(last, beside, n=1, cutoff=0.9):
        remedy = f"did you mean {near[0]!r}?"
    else:
        fitting = (
            text for words, text in _INSTEAD.items() if any(w in name for w in words.split())
        )
        remedy = next(fitting, _IN_GENERAL)
    return f"finnlike has no {name}; {remedy}"
