"""AMD's parts, by Vivado's names for them or by the ordering codes on their packages."""

import csv
import re
from dataclasses import replace
from functools import cache
from importlib.resources import files

from finnlike.devices.board import Part
from finnlike.devices.families import family_named
from finnlike.devices.resources import KINDS, Resources

_PACKAGE = r"(?P<package>[a-z]{2,5}\d{3,4})"
# What may follow the device.
_AS_IN_VIVADO = re.compile(
    rf"(?P<variant>_[a-z]+)?(-?{_PACKAGE})?(-(?P<speed>\d[a-z]{{0,3}})(?P<rest>(-[a-z]+\d?){{0,3}}))?"
)
_AS_ORDERED = re.compile(rf"-(?P<low>l?)(?P<speed>\d){_PACKAGE}(?P<temperature>[ceimq])?")
_AS_ORDERED_VERSAL = re.compile(
    rf"-(?P<speed>\d[lmh])(?P<power>[sl])(?P<temperature>[beimq]){_PACKAGE}"
)

_SERIES = {
    r"7s|su": "Spartan", r"7a|au": "Artix", r"7k|ku": "Kintex", r"7v|vu": "Virtex",
    r"7z|zu": "Zynq", r"k\d": "Kria Zynq", r"u|v\d": "Alveo",
}  # fmt: skip


def series_of(part: Part) -> str:
    """The series in which AMD sells the part, such as "Artix", or "" if it is not known."""
    return next(
        (name for start, name in _SERIES.items() if re.match(f"xc({start})", part.device)), ""
    )


@cache
def amd_devices() -> dict[str, Part]:
    """The parts of `parts.csv` by device, each in a common package and mostly the slowest grade."""
    rows = csv.DictReader(files(__package__).joinpath("parts.csv").read_text("utf-8").splitlines())
    return {
        row["device"]: _graded(
            Part(
                row["example"],
                row["device"],
                family_named(row["family"]),
                Resources(*(int(row[kind]) for kind in KINDS)),
            )
        )
        for row in rows
    }


def _graded(part: Part) -> Part:
    """The part with the speed of the grade in its name."""
    grade = re.search(r"-(\d[A-Z]*)(-|$)", part.name)
    return replace(part, speed=part.family.speed_of(grade[1] if grade else ""))


def amd_part(name: str) -> Part | None:
    """The part of this name or ordering code, if its device is known.

    Packages and speed grades are taken as given, without a check that they are made.
    """
    # Automotive, defence and space grades have the resources of their commercial twins.
    found = re.fullmatch(r"(xc|xa|xqr|xq|)(\w.*)", name.strip().lower(), re.ASCII)
    if found is None:
        return None
    grade, commercial = found[1] or "xc", f"xc{found[2]}"
    for device in sorted(filter(commercial.startswith, amd_devices()), key=len, reverse=True):
        known = amd_devices()[device]
        if ending := _ending(commercial.removeprefix(device), known, grade):
            return _graded(replace(known, name=grade + device[2:] + ending))
    return None


def _ending(given: str, known: Part, grade: str) -> str | None:
    """What follows the device in Vivado's name. The known part fills in what is left out."""
    usual = known.name.removeprefix(known.device)
    joint = "-" if usual.startswith("-") else ""
    usual_package, usual_speed, *usual_rest = usual.removeprefix(joint).split("-")
    if found := _AS_IN_VIVADO.fullmatch(given):
        speed, rest = found["speed"] or usual_speed, (found["rest"] or "").split("-")[1:]
        variant = (found["variant"] or "").upper()
    elif found := _AS_ORDERED_VERSAL.fullmatch(given):
        variant, speed, rest = "", f"{found['speed']}p", [found["temperature"], found["power"]]
    elif found := _AS_ORDERED.fullmatch(given):
        speed, temperature = found["speed"] + found["low"], found["temperature"]
        if joint:
            variant, rest = "", [temperature] if temperature else []
        elif grade != "xc":  # The 7 series names a temperature only here, in the speed grade.
            variant, speed, rest = "", speed + (temperature or ""), []
        else:  # It has devices of their own for low power.
            variant, rest = ("i" if temperature == "i" else "l") * len(found["low"]), []
    else:
        return None
    # After the temperature comes Versal's static power, in upper case, or the mark of a sample.
    temperature, *marks = rest or usual_rest or [""]
    fields = [speed.upper(), temperature, *(m.upper() if len(m) == 1 else m for m in marks)]
    return "-".join([variant + joint + (found["package"] or usual_package), *filter(None, fields)])
