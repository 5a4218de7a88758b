"""Reads the description of a board: a user's device file, or an entry of `boards.toml`."""

import json
import math
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from finnlike.devices._amd_parts import amd_part
from finnlike.devices.board import Board, Dram, Part
from finnlike.devices.families import FAMILIES, family_named
from finnlike.devices.resources import KINDS, Resources
from finnlike.errors import InputError, suggestion

_KEYS = ("name", "family", "part", "speed", "resources", "dram")
_DRAM_KEYS = ("gigabytes_a_second", "port_bits")
_PORT_BITS = tuple(2**n for n in range(5, 11))
_MOST_CELLS = 10**9


def read_device_file(path: Path) -> Board:
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        return own_board({"name": path.stem} | fields)
    except OSError as error:
        raise InputError(f"cannot read the device file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def own_board(fields: Mapping[str, Any]) -> Board:
    """A user's board, which keeps its definition so that builds can store it."""
    return replace(board_from(fields), definition=json.dumps(fields))


def board_from(fields: Mapping[str, Any]) -> Board:
    _require_known(fields, _KEYS, "")
    part = _part(fields)
    if "speed" in fields:
        part = replace(part, speed=_positive(fields["speed"], "speed"))
    board = Board(_text(fields, "name"), part)
    return replace(board, dram=_dram(fields)) if "dram" in fields else board


def _part(fields: Mapping[str, Any]) -> Part:
    name = _text(fields, "part") if "part" in fields else None
    if name and not re.fullmatch(r"[\w./-]+", name, re.ASCII):
        raise InputError(f"{name!r} is not the name of a part; use letters, digits and - _ . /")
    known = amd_part(name) if name else None
    if "family" not in fields and not known:
        raise InputError(f"it needs the key 'family'; choose from {', '.join(map(repr, FAMILIES))}")
    family = known.family if known else None
    if "family" in fields or not family:
        family = family_named(_text(fields, "family").lower())
    if known and family not in (known.family, FAMILIES["generic"]):
        raise InputError(f"the {known.name} is of the family '{known.family}', not '{family}'")
    if known and "resources" not in fields:
        return known if family is known.family else replace(known, family=family, speed=1)
    capacity = _resources(fields)
    if capacity.uram and not family.has_uram:
        raise InputError(f"the family '{family}' has no URAM; leave that out")
    spelt = known.name if known else name or ""
    speed = known.speed if known and family is known.family else family.speed_of("")
    return Part(spelt, known.device if known else spelt, family, capacity, speed)


def _resources(fields: Mapping[str, Any]) -> Resources:
    counts = _table(fields, "resources", KINDS)
    for kind, count in counts.items():
        if type(count) is not int or not 0 <= count <= _MOST_CELLS:
            raise InputError(f"resources.{kind} must be a count such as 1000, not {count!r}")
    if not counts.get("LUT"):
        raise InputError("resources.LUT is missing or 0; give the number of LUTs or logic elements")
    return Resources(*(counts.get(kind, 0) for kind in KINDS))


def _dram(fields: Mapping[str, Any]) -> Dram:
    table = _table(fields, "dram", _DRAM_KEYS)
    for key in _DRAM_KEYS:
        if key not in table:
            raise InputError(f"dram.{key} is missing; [dram] needs {' and '.join(_DRAM_KEYS)}")
    rate, bits = map(table.get, _DRAM_KEYS)
    rate = _positive(rate, "dram.gigabytes_a_second")
    if type(bits) is not int or bits not in _PORT_BITS:
        raise InputError(f"dram.port_bits must be one of {list(_PORT_BITS)}, not {bits!r}")
    return Dram(rate, bits)


def _positive(value: object, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{key} must be a positive number, not {value!r}")
    return value


def _text(fields: Mapping[str, Any], key: str) -> str:
    value = fields[key]
    if not (isinstance(value, str) and (text := " ".join(value.split())) and text.isprintable()):
        raise InputError(f"{key!r} must be text in quotes, not {value!r}")
    return text


def _table(fields: Mapping[str, Any], key: str, keys: Collection[str]) -> Mapping[str, Any]:
    if not isinstance(table := fields.get(key), dict):
        raise InputError(f"it needs a table [{key}], with {', '.join(keys)}")
    _require_known(table, keys, f"{key}.")
    return table


def _require_known(table: Mapping[str, Any], keys: Collection[str], prefix: str) -> None:
    for key in table:
        if key not in keys:
            word = key.upper() if keys is KINDS else key.lower()
            raise InputError(f"unknown key {prefix + key!r}; {suggestion(word, keys)}")
