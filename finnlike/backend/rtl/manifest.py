"""The manifest of an RTL folder: all that the simulator and synthesis know about a design."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from finnlike.backend.images import ImageMap, Pin
from finnlike.backend.packing import beat_bytes
from finnlike.core.datatype import DataType
from finnlike.dataflow.interface import PLAIN, SYNC_ERROR_BITS, Interface
from finnlike.errors import InputError

FILE_LIST = "files.f"
MEMORY_DIR = "memories"
CLOCK_AND_RESET = (Pin("input", 1, "ap_clk"), Pin("input", 1, "ap_rst_n"))

_MANIFEST = "manifest.json"
_FORMAT = 1


@dataclass(frozen=True)
class Stream:
    """The nets `<name>_data`, `_valid` and `_ready` of the top. A port has only one layer."""

    name: str
    writer: str | None
    reader: str | None
    type: str
    elements: int
    lanes: int

    @property
    def datatype(self) -> DataType:
        return DataType[self.type]

    @property
    def beats(self) -> int:
        return self.elements // self.lanes

    @property
    def bytes(self) -> int:
        return beat_bytes(self.lanes, self.datatype)


@dataclass(frozen=True)
class Manifest:
    inputs: list[str]
    outputs: list[str]
    streams: list[Stream]
    # No frame can take fewer cycles.
    least_cycles: int
    # A design that goes longer than this without any handshake has stopped for good.
    quiet_cycles: int
    # The layers cannot hold parts of more frames at once.
    most_frames: int
    interface: Interface = PLAIN

    def ports(self) -> tuple[list[Stream], list[Stream]]:
        by_name = {stream.name: stream for stream in self.streams}
        return [by_name[name] for name in self.inputs], [by_name[name] for name in self.outputs]

    def pins(self, images: ImageMap) -> list[Pin]:
        """All pins of the top module."""
        inputs, outputs = self.ports()
        sync = self.interface.frame_sync
        marks = {sync: 1} if sync else {}
        pins = [*CLOCK_AND_RESET]
        for n, port in enumerate(inputs):
            pins += axis(f"s_axis_{n}", {"tdata": 8 * port.bytes, **marks})
        for n, port in enumerate(outputs):
            pins += axis(f"m_axis_{n}", {"tdata": 8 * port.bytes, "tlast": 1, **marks})
        if sync:
            pins += (Pin("output", SYNC_ERROR_BITS, f"sync_errors_{n}") for n in range(len(inputs)))
        return pins + images.pins()

    def write(self, directory: Path) -> None:
        text = json.dumps({"format": _FORMAT, **asdict(self)}, indent=1)
        (directory / _MANIFEST).write_text(text + "\n", encoding="utf-8")

    @staticmethod
    def read(directory: Path) -> "Manifest":
        path = directory / _MANIFEST
        try:
            fields = json.loads(path.read_bytes())
            if (found := fields.pop("format")) == _FORMAT:
                streams = [Stream(**each) for each in fields.pop("streams")]
                interface = Interface(**fields.pop("interface", {}))
                if not re.fullmatch(r"\w+", interface.name, re.ASCII):
                    raise ValueError(f"{interface.name!r} is no module's name")
                return Manifest(**fields, streams=streams, interface=interface)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not the manifest of an RTL folder: {error}") from None
        raise InputError(f"{path} has format {found!r}, and this release reads format {_FORMAT}")


def read_sources(directory: Path) -> dict[str, bytes]:
    """The files that the file list names, in its order, by their names without any folder."""
    try:
        names = (directory / FILE_LIST).read_text(encoding="utf-8").split()
        return {Path(name).name: (directory / name).read_bytes() for name in names}
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None


def axis(bus: str, payload: dict[str, int]) -> list[Pin]:
    along, against = ("input", "output") if bus.startswith("s_") else ("output", "input")
    pins = [Pin(along, bits, f"{bus}_{name}") for name, bits in {**payload, "tvalid": 1}.items()]
    return [*pins, Pin(against, 1, f"{bus}_tready")]
