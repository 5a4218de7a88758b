"""What all sections of one run share."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.cases import Case, find_case
from benchmarks.speed.checkout import Checkout
from benchmarks.speed.peers import Peers
from benchmarks.speed.processes import FINNLIKE
from finnlike import Accelerator, build, load


@dataclass(frozen=True)
class Bench:
    scratch: Path
    corpus: Path | None
    peers: Peers
    repeats: int
    seconds: float
    beside: Checkout | None = None

    @property
    def checkouts(self) -> list[Checkout]:
        """This one comes first."""
        return [Checkout("finnlike", [FINNLIKE]), *filter(None, [self.beside])]

    def case(self, name: str) -> Case:
        return find_case(name, self.corpus, self.scratch)

    def accelerator(self, case: Case) -> Accelerator:
        """Built once in a run, and unverified: each section checks the outputs that it uses."""
        folder = self.scratch / f"built_{case.folder.name}"
        if folder.exists():
            return load(folder)
        return build(
            case.model, folder, target_cycles=case.target_cycles, verify="none", quiet=True
        )
