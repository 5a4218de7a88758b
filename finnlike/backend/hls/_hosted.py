"""What an HLS project has for a memory that the host fills."""

import math
from dataclasses import dataclass

from finnlike.backend.hls._values import STREAM_STORAGE, element_type
from finnlike.backend.images import IMAGE_DIR, Block, Table, WeightStream, stride
from finnlike.custom_ops.shared.hls_costs import USUAL_DEPTH, stream_style
from finnlike.dataflow.hardware_op import Memory
from finnlike.dataflow.hosted_memory import CONTROL_BITS, StreamedMemory, word_bits

# Each word of a table is a request of its own. To make one a cycle, as many must be allowed to be
# outstanding as an answer takes cycles.
_READS = "latency=40 num_read_outstanding=64 max_read_burst_length=2"


@dataclass(frozen=True)
class Argument:
    """An argument of the top function.

    `setup` defines it in a simulation, and `address` is its place on AXI-Lite.
    """

    name: str
    declaration: str
    pragmas: tuple[str, ...]
    setup: str
    address: int | None = None


@dataclass(frozen=True, eq=False)
class Hosted:
    """A `Memory` in the layout of hosted.hpp."""

    name: str
    memory: Memory
    image: WeightStream | Block | Table

    @property
    def variable(self) -> str:
        """What the top function hands to the layer."""
        return f"{self.image.layer}_{self.name.lower()}"

    @property
    def word_bytes(self) -> int:
        if isinstance(self.image, Block):
            return math.ceil(word_bits(self.memory) / CONTROL_BITS) * CONTROL_BITS // 8
        return stride(self.memory)

    @property
    def stream_depth(self) -> int:
        assert isinstance(self.memory, StreamedMemory)
        return max(self.memory.depth, USUAL_DEPTH)

    @property
    def stream_storage(self) -> str:
        return STREAM_STORAGE[stream_style(self.stream_depth, 8 * self.word_bytes)]

    @property
    def member(self) -> str:
        words, *others = self.memory.values.shape
        sizes = f"{words}, {math.prod(others[:-1])}, {math.prod(others[-1:])}, {self.word_bytes}"
        return f"using {self.name} = Hosted<{element_type(self.memory.datatype)}, {sizes}>"

    @property
    def parameters(self) -> dict[str, str]:
        """The parameters that the layer's process has for this memory: declarations by name."""
        config = f"{self.image.layer}_config::{self.name}"
        if isinstance(self.image, WeightStream):
            return {self.name: f"{config}::Source& {self.name}"}
        array = {self.name: f"const {config}::Word {self.name}[{len(self.memory.values)}]"}
        kinds = {"out_of_range": "Data<Unsigned<32>>", "oob_irq": "Data<Bit>"}
        counts = {name: f"{kind}& {name}" for name, kind in kinds.items()}
        return array | counts if isinstance(self.image, Table) else array

    @property
    def passed(self) -> list[str]:
        """What the top function passes for those `parameters`."""
        if isinstance(self.image, WeightStream):
            return [self.variable]
        return [argument.name for argument in self.arguments]

    @property
    def arguments(self) -> list[Argument]:
        image, name = self.image, self.variable
        if isinstance(image, WeightStream):
            kind, name = f"finnlike::BitStream<{image.bits // 8}>", image.port
            beats = image.bytes * 8 // image.bits
            setup = self._reading(f"{name}_image", image.bits // 8, beats, image.bits // 8)
            pragmas = (f"interface axis port={name}",)
            return [
                Argument(name, f"{kind}& {name}", pragmas, f'{setup}\n  {kind} {name}("{name}");')
            ]

        words = len(self.memory.values)
        array = f"const finnlike::Bits<{self.word_bytes}> {name}[{words}]"
        setup = self._reading(name, self.word_bytes, words, stride(self.memory))
        if isinstance(image, Block):
            storage = " storage_impl=uram" if self.memory.style == "ultra" else ""
            place = _register(name, image.address) + storage
            return [Argument(name, array, (place, f"stable variable={name}"), setup, image.address)]

        bundle = image.port.removeprefix("m_axi_")
        master = f"interface m_axi port={name} bundle={bundle} offset=slave depth={words} {_READS}"
        count, irq = f"{image.port}_out_of_range", f"{image.port}_oob_irq"
        base, counted = image.base_register, image.out_of_range_register
        return [
            Argument(name, array, (master, _register(name, base)), setup, base),
            _result(count, 32, _register(count, counted), counted),
            _result(irq, 1, f"interface ap_none port={irq}"),
        ]

    def _reading(self, name: str, word_bytes: int, words: int, distance: int) -> str:
        call = f"finnlike::read_image<{word_bytes}, {words}, {distance}>"
        return f'static const auto& {name} = {call}("{IMAGE_DIR}/{self.image.file}");'


def _register(name: str, address: int) -> str:
    return f"interface s_axilite port={name} bundle=control offset={address:#x}"


def _result(name: str, bits: int, pragma: str, address: int | None = None) -> Argument:
    """An argument through which a layer gives a count or a flag.

    It is `stable`, since otherwise its layer starts no frame before the last layer has ended one.
    """
    kind = f"finnlike::Data<finnlike::Unsigned<{bits}>>"
    pragmas = pragma, f"stable variable={name}"
    return Argument(name, f"{kind}& {name}", pragmas, f"static {kind} {name};", address)
