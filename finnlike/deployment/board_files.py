"""The way from a design to a board: the driver, the scripts for AMD's tools, and running those."""

import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path

from finnlike.dataflow.partition import Partition
from finnlike.devices.target import Target
from finnlike.display.console import Console


def write_board_files(partition: Partition, work: Path, target: Target, backend: str) -> None:
    """Adds `driver/`, and for AMD's boards `vivado/`, to a folder that has `rtl/` and `hls/`."""
    # Imported here, since an estimate does not need them.
    from finnlike.backend.driver.folder import write_driver
    from finnlike.backend.images import IMAGE_DIR
    from finnlike.backend.platforms.vivado.block_design import address_map, usual_clock
    from finnlike.backend.platforms.vivado.scripts import shell_of, why_no_bitfile, write_vivado
    from finnlike.backend.rtl.manifest import Manifest

    board, layout = target.board, None
    if board.family.in_vivado:
        shell = shell_of(work, board, backend)
        write_vivado(work / "vivado", shell, board, target.clock_mhz, backend)
        if not why_no_bitfile(shell, board):
            layout = shell.for_driver() | {"addresses": address_map(shell, board)}
            if (mhz := usual_clock(board, target.clock_mhz)) < 0.995 * target.clock_mhz:
                warnings.warn(
                    f"the processor makes {mhz:.4g} MHz and not {target.clock_mhz:g}, "
                    f"so in the Zynq shell the rate is {1 - mhz / target.clock_mhz:.0%} lower; "
                    f"to meet a rate there, build with --clock-mhz {mhz:.4f}",
                    stacklevel=2,
                )
    name = Manifest.read(work / "rtl").interface.name
    if refusal := write_driver(
        partition, work / "driver", board, target.clock_mhz, layout, name, backend
    ):
        warnings.warn(refusal, stacklevel=2)
    if layout and (work / backend / IMAGE_DIR).is_dir():
        shutil.copytree(work / backend / IMAGE_DIR, work / "driver" / IMAGE_DIR)


def make_outputs(folder: Path, outputs: Sequence[str], backend: str, console: Console) -> list[str]:
    """Has AMD's tools add these outputs to a built folder. Returns why some were not made."""
    if not outputs:
        return []
    from finnlike.deployment._amd_outputs import AmdOutputs

    return AmdOutputs(folder, backend, console).make(outputs)
