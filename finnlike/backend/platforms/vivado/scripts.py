"""Writes `vivado/`: the scripts, the Verilog wrappers and the shell's sources."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from finnlike.backend.platforms.vivado._shell import Shell, buses
from finnlike.backend.platforms.vivado.block_design import BlockDesign, obstacle
from finnlike.backend.rtl.manifest import FILE_LIST
from finnlike.backend.rtl.modules import module_sources
from finnlike.backend.templates import render
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS
from finnlike.devices.board import Board

_SHELL = "finn_shell"
_DESIGN_IP = {"rtl": "finnlike:finnlike:{}:1.0", "hls": "xilinx.com:hls:{}:1.0"}
_render = partial(render, "backend.platforms.vivado")


def shell_of(folder: Path, board: Board, backend: str) -> Shell:
    return Shell.around(folder, backend, max(board.dram.port_bits // 8, 1))


def why_no_bitfile(shell: Shell, board: Board) -> str | None:
    if board.zynq_board_file is None:
        return (
            "it takes Vivado or Vitis with a project of your own, since there is a shell only for "
            f"known Zynq boards, and the {board.name} is none"
        )
    if shell.design.interface.frame_sync:
        return "the shell marks no frames; leave --frame-sync out, or use the stitched IP"
    if shell.backend == "hls" and any(
        8 * port.bytes > MAX_BEAT_BITS for port in (*shell.inputs, *shell.outputs)
    ):
        return (
            f"the HLS splits a port of more than {MAX_BEAT_BITS:,} bits, and the shell takes it "
            "whole; use the RTL back end, or lower the target"
        )
    return obstacle(shell, board)


def write_vivado(
    directory: Path, shell: Shell, board: Board, clock_mhz: float, backend: str
) -> None:
    for name, text in _files(shell, board, clock_mhz, backend):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(text.encode())


def _files(shell: Shell, board: Board, clock_mhz: float, backend: str) -> Iterator[tuple[str, str]]:
    top = shell.design.interface.name
    values = {"backend": backend, "top": top, "part": board.part.name}
    values["design_ip"] = _DESIGN_IP[backend].format(top)
    for name in ("common.tcl", "package_ip.tcl", "out_of_context.tcl"):
        yield name, _render(f"{name}.j2", clock_ns=f"{1000 / clock_mhz:.3f}", **values)
    wrapped = {top: shell.design.pins(shell.images)} if backend == "rtl" else {}
    if board.zynq_board_file and not why_no_bitfile(shell, board):
        wrapped[_SHELL] = shell.pins()
        yield from _shell_sources(shell)
        design = BlockDesign(shell, board, clock_mhz)
        values |= {"board": board.name, "board_part": board.zynq_board_file}
        yield "bitfile.tcl", _render("bitfile.tcl.j2", **values, **vars(design))
    for module, pins in wrapped.items():
        yield (
            f"{module}_wrapper.v",
            _render("wrapper.v.j2", module=module, top=top, pins=pins, buses=buses(pins)),
        )


def _shell_sources(shell: Shell) -> Iterator[tuple[str, str]]:
    sources: dict[str, str] = {}
    for part in ("registers", "input", "output", *(["reader"] if shell.images.streams else [])):
        sources |= module_sources(f"fl_shell_{part}", None)
    sources = dict(sorted(sources.items())) | {_SHELL: _render(f"{_SHELL}.sv.j2", shell=shell)}
    for module, text in sources.items():
        yield f"shell/{module}.sv", text
    yield f"shell/{FILE_LIST}", "".join(f"{module}.sv\n" for module in sources)
