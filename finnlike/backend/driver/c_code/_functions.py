"""The C driver's public functions, which have a typed parameter for each tensor and port."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# A type and a name.
_Parameters = list[tuple[str, str]]

# For each group of parameters, what the array that gathers them points to.
_ARRAYS = {
    "inputs": "const void",
    "outputs": "void",
    "sent": "uint8_t",
    "received": "const uint8_t",
}
# What a function calls if it has this group of parameters. The others run the fabric.
_CALLS = {
    "sent": "encode(&job, 0, frames, sent, false)",
    "received": "decode(&job, 0, frames, received, false)",
}


@dataclass(frozen=True)
class Function:
    """One public function, in the pieces that the templates put together.

    Its body gathers its parameters in `arrays`, describes them in a `job`, and ends in `call`.
    """

    purpose: str
    head: str
    arrays: list[str]
    job: list[str]
    call: str


@dataclass(frozen=True)
class Types:
    """The C types of the model's tensors and of the design's streams.

    `inputs` and `outputs` are the model's, and are empty if the host's steps have no C form.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    in_streams: Sequence[str]
    out_streams: Sequence[str]


def functions(design: str, types: Types, *, shell: bool, rereads: bool) -> Iterator[Function]:
    """The public functions of a design's driver.

    Only with a `shell` do some run the fabric. With `rereads`, the steps after the fabric read the
    model's inputs too.
    """

    def function(
        name: str, purpose: str, steps: Sequence[str] = (), **groups: _Parameters
    ) -> Function:
        groups = {group: parameters for group, parameters in groups.items() if parameters}
        # A "~" is a space at which no line may break.
        words = [f"{design}_driver~*driver", "size_t~frames"]
        words += (f"{t}~*{n}".replace(" ", "~") for each in groups.values() for t, n in each)
        listed = textwrap.fill(
            ", ".join(words), 96, initial_indent="    ", subsequent_indent="    "
        )
        arrays = [
            f"{_ARRAYS[group]} *const {group}[] = {{{', '.join(n for _, n in parameters)}}}"
            for group, parameters in groups.items()
        ]
        job = [
            f".{kind}s = {kind}s, .{kind}_count = {len(groups[f'{kind}s'])}"
            for kind in ("input", "output")
            if f"{kind}s" in groups
        ]
        job += (f".{step} = {design}_{step}" for step in steps)
        call = next((call for group, call in _CALLS.items() if group in groups), "exchange(&job)")
        head = f"{design}_status {design}_{name}(\n{listed.replace('~', ' ')})"
        return Function(purpose, head, arrays, job, call)

    inputs, outputs = _named("input", types.inputs, "const "), _named("output", types.outputs)
    ins, outs = _named("in", types.in_streams, "const "), _named("out", types.out_streams)
    sent = _named("in_bytes", ["uint8_t"] * len(ins))
    received = _named("out_bytes", ["uint8_t"] * len(outs), "const ")
    if shell and outputs:
        purpose, steps = "The model's outputs for these inputs.", ("to_streams", "from_streams")
        yield function("execute", purpose, steps, inputs=inputs, outputs=outputs)
    if shell:
        yield function("execute_streams", "The fabric alone.", inputs=ins, outputs=outs)
    if outputs:
        purpose = "Checks the model's inputs, runs the steps before the fabric, and packs."
        yield function("to_bytes", purpose, ["to_streams"], inputs=inputs, sent=sent)
        purpose = "Unpacks, and runs the steps after the fabric."
        yield function(
            "from_bytes",
            purpose,
            ["from_streams"],
            received=received,
            inputs=inputs if rereads else [],
            outputs=outputs,
        )
    yield function(
        "pack", "Checks the integers of the input ports, and packs.", inputs=ins, sent=sent
    )
    yield function("unpack", "The integers of the output ports.", received=received, outputs=outs)


def _named(stem: str, types: Sequence[str], qualifier: str = "") -> _Parameters:
    return [(qualifier + c_type, f"{stem}{n}") for n, c_type in enumerate(types)]
