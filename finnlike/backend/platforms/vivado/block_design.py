"""The cells and wires of the Zynq design, around the processor, the shell and the accelerator."""

import math
from dataclasses import dataclass, field
from itertools import zip_longest

from finnlike.backend.driver.package.zynq import LENGTH_BITS
from finnlike.backend.images import CONTROL
from finnlike.backend.platforms.vivado._shell import Shell
from finnlike.devices.board import Board

# A SmartConnect has no more slave ports, and no more master ports.
_MOST_PORTS = 16
# The addresses that the registers of the shell, or of a DMA, take.
_WINDOW = 1 << 16


@dataclass(frozen=True)
class Processor:
    """Vivado's names for the IP, the settings and the pins of a family's processor.

    In the patterns for a port to memory, `n` is its number and `gp` that plus 2.
    """

    ip: str
    automation: str
    settings: dict[str, int | str]
    clock_setting: str
    clock_made: str
    pll_mhz: float  # The I/O PLL's usual rate, which whole divisors make the fabric's clock from.
    fastest_mhz: float  # The highest clock that Vivado lets one ask for.
    clock: str
    reset: str
    control: str
    control_clock: str
    control_address: int
    memory_setting: str
    memory: str
    memory_clock: str


PROCESSORS = {
    "xc7": Processor(
        ip="processing_system7",
        automation="make_external {FIXED_IO, DDR} Master Disable Slave Disable ",
        settings={"PCW_USE_M_AXI_GP0": 1, "PCW_FCLK0_PERIPHERAL_CLKSRC": "{IO PLL}"},
        clock_setting="PCW_FPGA0_PERIPHERAL_FREQMHZ",
        clock_made="PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ",
        pll_mhz=1000,
        fastest_mhz=250,
        clock="FCLK_CLK0",
        reset="FCLK_RESET0_N",
        control="M_AXI_GP0",
        control_clock="M_AXI_GP0_ACLK",
        control_address=0x4000_0000,
        memory_setting="PCW_USE_S_AXI_HP{n}",
        memory="S_AXI_HP{n}",
        memory_clock="S_AXI_HP{n}_ACLK",
    ),
    "xcup": Processor(
        ip="zynq_ultra_ps_e",
        automation="",
        settings={
            "PSU__USE__M_AXI_GP0": 1,
            "PSU__USE__M_AXI_GP1": 0,
            "PSU__USE__M_AXI_GP2": 0,
            # A preset may fix the clocks' divisors, and then a frequency has no effect.
            "PSU__OVERRIDE__BASIC_CLOCK": 0,
            # PYNQ takes only the divisors from a design. Vivado's default is the RPLL.
            "PSU__CRL_APB__PL0_REF_CTRL__SRCSEL": "IOPLL",
        },
        clock_setting="PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ",
        clock_made="PSU__CRL_APB__PL0_REF_CTRL__ACT_FREQMHZ",
        pll_mhz=1500,
        fastest_mhz=math.inf,
        clock="pl_clk0",
        reset="pl_resetn0",
        control="M_AXI_HPM0_FPD",
        control_clock="maxihpm0_fpd_aclk",
        control_address=0xA000_0000,
        memory_setting="PSU__USE__S_AXI_GP{gp}",
        memory="S_AXI_HP{n}_FPD",
        memory_clock="saxihp{n}_fpd_aclk",
    ),
}


@dataclass(frozen=True)
class Cell:
    name: str
    ip: str
    settings: dict[str, int] = field(default_factory=dict)


def usual_clock(board: Board, mhz: float) -> float:
    """The fastest clock that the processor can give the fabric without exceeding `mhz`."""
    processor = PROCESSORS[board.family.name]
    return processor.pll_mhz / math.ceil(processor.pll_mhz / min(mhz, processor.fastest_mhz) - 1e-3)


def obstacle(shell: Shell, board: Board) -> str | None:
    """What keeps a design for a Zynq board from having a block design."""
    ports, readers = (*shell.inputs, *shell.outputs), shell.images.streams + shell.images.tables
    dmas = max(len(shell.inputs), len(shell.outputs))
    if len(ports) > _MOST_PORTS or dmas + 2 > _MOST_PORTS:
        return f"the shell takes {_MOST_PORTS} ports, and {_MOST_PORTS - 2} in one direction"
    if len(readers) > (most := _MOST_PORTS * board.dram.ports):
        return f"the shell takes {most} layers with external memory, not {len(readers)}"
    if max(port.beats * port.stride for port in ports) >> LENGTH_BITS:
        return f"a frame is longer than the {2**LENGTH_BITS - 1:,} bytes of a DMA transfer"
    return None


def address_map(shell: Shell, board: Board) -> dict[str, tuple[int, int]]:
    """The address and size of each cell's registers. They are fixed, for the C driver's sake."""
    base = PROCESSORS[board.family.name].control_address
    dmas = (f"dma_{n}" for n in range(max(len(shell.inputs), len(shell.outputs))))
    windows = {name: (base + n * _WINDOW, _WINDOW) for n, name in enumerate(("shell", *dmas))}
    if shell.images.address_bits:
        size = max(1 << shell.images.address_bits, _WINDOW)
        windows["accelerator"] = base + max(size, _MOST_PORTS * _WINDOW), size
    return windows


class BlockDesign:
    """The cells, connections and addresses that `bitfile.tcl` creates.

    Frames take the first port to memory. Weights and tables share the others.
    """

    def __init__(self, shell: Shell, board: Board, clock_mhz: float) -> None:
        self.processor = processor = PROCESSORS[board.family.name]
        self.processor_settings: dict[str, object] = {
            **processor.settings,
            processor.clock_setting: f"{min(clock_mhz, processor.fastest_mhz):g}",
        }
        self.clock_mhz = clock_mhz
        self.cells = [Cell("reset", "proc_sys_reset")]
        self.connections: list[tuple[str, str]] = []
        self._clocked = [f"processor/{processor.control_clock}", "reset/slowest_sync_clk"]
        self._clocked += ["accelerator/ap_clk", "shell/ap_clk"]
        self._reset = ["accelerator/ap_rst_n", "shell/ap_rst_n"]
        self._slaves = [f"shell/{CONTROL}"]
        self._slaves += [f"accelerator/{CONTROL}"] if shell.images.address_bits else []

        groups = [self._add_dmas(shell), *map(list, _readers_by_port(shell, board.dram.ports))]
        for n, stream in enumerate(shell.images.streams):
            self.connections.append((f"shell/m_axis_weights_{n}", f"accelerator/{stream.port}"))
        self._add_interconnect("control", [f"processor/{processor.control}"], self._slaves)
        for n, masters in enumerate(groups):
            self.processor_settings[processor.memory_setting.format(n=n, gp=n + 2)] = 1
            self._clocked.append(f"processor/{processor.memory_clock.format(n=n)}")
            self._add_interconnect(
                f"memory_{n}", masters, [f"processor/{processor.memory.format(n=n)}"]
            )
        windows = address_map(shell, board)
        self.addresses = {slave: windows[slave.partition("/")[0]] for slave in self._slaves}
        self.nets = {
            f"processor/{processor.clock}": self._clocked,
            f"processor/{processor.reset}": ["reset/ext_reset_in"],
            "reset/peripheral_aresetn": self._reset,
        }

    def _add_dmas(self, shell: Shell) -> list[str]:
        """Adds a DMA for each pair of an input and an output. Returns their ports to memory."""
        masters, bits = [], 8 * shell.word_bytes
        for n, (reads, writes) in enumerate(zip_longest(shell.inputs, shell.outputs)):
            name = f"dma_{n}"
            settings = {"c_include_sg": 0, "c_sg_include_stscntrl_strm": 0}
            settings |= {"c_sg_length_width": LENGTH_BITS}
            for kind, side, port in (("mm2s", "m", reads), ("s2mm", "s", writes)):
                settings[f"c_include_{kind}"] = int(port is not None)
                if port:
                    settings[f"c_m_axi_{kind}_data_width"] = bits
                    settings[f"c_{side}_axis_{kind}_tdata_width"] = bits
                    settings[f"c_{kind}_burst_size"] = 64
                    masters.append(f"{name}/M_AXI_{kind.upper()}")
                    self._clocked.append(f"{name}/m_axi_{kind}_aclk")
            if reads:
                self.connections.append((f"{name}/M_AXIS_MM2S", f"shell/s_axis_dma_{n}"))
                self.connections.append((f"shell/m_axis_{n}", f"accelerator/s_axis_{n}"))
            if writes:
                self.connections.append((f"accelerator/m_axis_{n}", f"shell/s_axis_{n}"))
                self.connections.append((f"shell/m_axis_dma_{n}", f"{name}/S_AXIS_S2MM"))
            self.cells.append(Cell(name, "axi_dma", settings))
            self._slaves.append(f"{name}/S_AXI_LITE")
            self._clocked.append(f"{name}/s_axi_lite_aclk")
            self._reset.append(f"{name}/axi_resetn")
        return masters

    def _add_interconnect(self, name: str, masters: list[str], slaves: list[str]) -> None:
        self.cells.append(
            Cell(name, "smartconnect", {"NUM_SI": len(masters), "NUM_MI": len(slaves)})
        )
        self.connections += [(port, f"{name}/S{n:02}_AXI") for n, port in enumerate(masters)]
        self.connections += [(f"{name}/M{n:02}_AXI", port) for n, port in enumerate(slaves)]
        self._clocked.append(f"{name}/aclk")
        self._reset.append(f"{name}/aresetn")


def least_cycles(shell: Shell, board: Board) -> float:
    """The fewest cycles in which the ports to memory, at a word a cycle, can serve a frame.

    All inputs share one port's reads, and all outputs its writes.
    """
    loads = [
        sum(port.beats * port.stride for port in side) for side in (shell.inputs, shell.outputs)
    ]
    loads += (sum(group.values()) for group in _readers_by_port(shell, board.dram.ports))
    return max(loads) / shell.word_bytes


def _readers_by_port(shell: Shell, ports: int) -> list[dict[str, int]]:
    """For each port to memory, its readers and their bytes a frame. The busiest choose first."""
    streams = enumerate(shell.images.streams)
    loads = {f"shell/m_axi_weights_{n}": stream.bytes * stream.rounds for n, stream in streams}
    # A table's load is not known here, and is small beside that of weights.
    loads |= {f"accelerator/{table.port}": table.bits // 8 for table in shell.images.tables}
    groups: list[dict[str, int]] = [{} for _ in range(ports)]
    for master in sorted(loads, key=lambda name: -loads[name]):
        vacant = (group for group in groups if len(group) < _MOST_PORTS)
        min(vacant, key=lambda group: sum(group.values()))[master] = loads[master]
    return [group for group in groups if group]
