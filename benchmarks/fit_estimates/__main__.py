"""Fits each family's `_FACTORS` to Yosys's counts of random operators.

Run from the project's root:  python -m benchmarks.fit_estimates [--write]

It prints, for each kind of operator, how far the estimate is from Yosys when that operator is left
out of the fit, and every block RAM or DSP count that is wrong. Those are not fitted, but counted.
"""

import argparse
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.fit_estimates.operators import random_operators
from benchmarks.fit_estimates.synthesis import measure
from finnlike.custom_ops.shared.cost_model import OTHER, CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.devices import families
from finnlike.devices.families import FAMILIES, REFERENCE, family_named
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources

Floats = NDArray[np.float64]

# Of the operators that the reference family is fitted to, the others take this share.
_SHARE = 0.25
_BLOCK = re.compile(r"^_FACTORS = \{.*?\}$", re.MULTILINE | re.DOTALL)
# How far a first guess is thought to be off, and one count from the best formula for it.
_GUESS_ERROR, _COUNT_ERROR = 0.35, 0.08


@dataclass(frozen=True, eq=False)
class _Tally(CostModel):
    """A model in which one term's LUTs count, and which notes the terms that it is asked for."""

    asked: set[str] = field(default_factory=set)

    def logic(self, term: str, luts: float) -> Resources:
        self.asked.add(term)
        return Resources(lut=luts * self.factors.get(term, 0))


@dataclass(frozen=True, eq=False)
class Sample:
    kind: str
    op: HardwareOp
    measured: Resources
    counted: Resources  # what no factor changes
    terms: dict[str, float]

    @staticmethod
    def of(kind: str, op: HardwareOp, measured: Resources, family: Family) -> "Sample":
        def estimate(costs: CostModel) -> Resources:
            assert isinstance(op, Estimated)
            return op.estimate(costs) + costs.counters(*(port.beats for port in op.outputs))

        blank = _Tally(family, {})
        counted = estimate(blank)
        terms = {t: estimate(_Tally(family, {t: 1})).lut - counted.lut for t in sorted(blank.asked)}
        return Sample(kind, op, measured, counted, {t: luts for t, luts in terms.items() if luts})


def fit(amounts: Floats, luts: Floats, counted: Floats, guess: float) -> Floats:
    """Least squares, weighted by each count's likely error, and drawn towards the first guess."""
    factors = np.full(amounts.shape[1], guess)
    for _ in range(5):
        expected = counted + amounts @ factors
        errors = 2 + _COUNT_ERROR * np.sqrt(expected * (expected + 100))
        # A term that most operators of its kind have settles it; an odd one stays near its guess.
        rows = np.vstack([amounts / errors[:, None], np.eye(len(factors)) / (_GUESS_ERROR * guess)])
        wanted = np.append((luts - counted) / errors, np.full(len(factors), 1 / _GUESS_ERROR))
        free = np.ones(len(factors), bool)
        while True:
            factors = np.zeros(len(free))
            factors[free] = np.linalg.lstsq(rows[:, free], wanted, rcond=None)[0]
            if factors.min() >= 0:
                break
            free[factors.argmin()] = False
    return factors


def _fit_family(family: Family, samples: list[Sample], *, each: bool) -> dict[str, float]:
    terms = sorted({term for sample in samples for term in sample.terms})
    amounts = np.array([[sample.terms.get(term, 0) for term in terms] for sample in samples])
    luts = np.array([sample.measured.lut for sample in samples], np.float64)
    counted = np.array([sample.counted.lut for sample in samples], np.float64)
    # First guesses are in 6-input LUTs. Another family's are so many times as many.
    guess = 1.0 if family is REFERENCE else float((luts - counted).sum() / amounts.sum())
    unseen = np.empty(len(samples))
    for number in range(len(samples)):
        others = np.arange(len(samples)) != number
        factors = fit(amounts[others], luts[others], counted[others], guess)
        unseen[number] = counted[number] + amounts[number] @ factors
    _report(family, samples, unseen, each=each)
    factors = fit(amounts, luts, counted, guess)
    fitted = {term: round(float(factor), 3) for term, factor in zip(terms, factors, strict=True)}
    return fitted | {OTHER: round(guess, 3)}


def _report(family: Family, samples: list[Sample], unseen: Floats, *, each: bool) -> None:
    luts = np.array([sample.measured.lut for sample in samples])
    print(f"\n| {family} | Operators | LUTs | Error of the sum | Mean error of one |")
    print("|---|--:|--:|--:|--:|")
    for kind in (*Counter(sample.kind for sample in samples), "all"):
        own = np.array([kind in (sample.kind, "all") for sample in samples])
        errors, total = unseen[own] - luts[own], luts[own].sum()
        shares = f"{errors.sum() / total:+.1%} | {np.abs(errors).sum() / total:.1%}"
        print(f"| {kind} | {own.sum()} | {total:,.0f} | {shares} |")
    for number, (sample, estimate) in enumerate(zip(samples, unseen, strict=True)):
        blocks = [(cells.bram18, cells.dsp) for cells in (sample.counted, sample.measured)]
        if each or blocks[0] != blocks[1]:
            terms = {term: round(amount) for term, amount in sample.terms.items() if amount > 9}
            print(
                f"{number} {sample.kind}: LUT {estimate:.0f} for {sample.measured.lut:.0f}, "
                f"block RAM and DSP {blocks[0]} for {blocks[1]}; {terms}"
            )


def _file_of(family: str) -> Path:
    return Path(families.__path__[0], f"{family}.py")


def _write(family: Family, factors: dict[str, float]) -> None:
    lines = "".join(f'    "{term}": {factor},\n' for term, factor in sorted(factors.items()))
    file = _file_of(family.name)
    file.write_text(_BLOCK.sub(f"_FACTORS = {{\n{lines}}}", file.read_text("utf-8")), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    fitted = [name for name in FAMILIES if _BLOCK.search(_file_of(name).read_text("utf-8"))]
    add = parser.add_argument
    add("--family", choices=fitted, action="append", help="default: all")
    add(
        "--only", metavar="KIND", nargs="*", help="synthesise no other kinds; use their kept counts"
    )
    add("--each", action="store_true", help="list every operator")
    add("--write", action="store_true", help="store the factors")
    options = parser.parse_args()
    for family in map(family_named, options.family or fitted):
        made = list(random_operators(family, 1.0 if family is REFERENCE else _SHARE))
        wanted = [op for kind, op in made if options.only is None or kind in options.only]
        measure(wanted, family, lambda text: print(text, flush=True))
        counts = measure([op for _, op in made], family, print, run=False)
        pairs = zip(made, counts, strict=True)
        samples = [Sample.of(*each, cells, family) for each, cells in pairs if cells is not None]
        if not samples:
            parser.error(f"no counts for {family} are kept; leave --only out")
        factors = _fit_family(family, samples, each=options.each)
        if options.write:
            # Without all operators, the terms of the missing ones keep their factors.
            _write(family, factors if len(samples) == len(made) else {**family.factors, **factors})


if __name__ == "__main__":
    main()
