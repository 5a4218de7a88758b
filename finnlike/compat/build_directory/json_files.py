"""JSON files as people save them, and the types of their values."""

import json
import math
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from finnlike.errors import InputError, suggestion

# Takes a value and the words that say where it stands. Returns the value, or refuses it.
Parser = Callable[[Any, str], Any]


def read_object(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise InputError(f"{path} has the key {key!r} twice; remove one")
            found[key] = value
        return found

    try:
        # Given bytes, the parser tells UTF-8, UTF-16 and UTF-32 apart, and drops a byte-order mark.
        content = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is neither UTF-8 nor UTF-16; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON needs double quotes, and has no comments and no comma after the last item"
        ) from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{path} has a number with thousands of digits") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    return mapping(content, str(path))


def wrong_type(value: Any, place: str, wanted: str) -> InputError:
    return InputError(f"{place} must be {wanted}, not {json.dumps(value, default=repr)[:60]}")


def mapping(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise wrong_type(value, place, "an object in braces")
    return value


def text(value: Any, place: str) -> str:
    """Parses a name. It may not hold a NUL or half of a UTF-16 pair, as no file name can."""
    if not isinstance(value, str) or not re.fullmatch(r"[^\0\ud800-\udc7f\udd00-\udfff]+", value):
        raise wrong_type(value, place, "a name in quotes")
    return value


def flag(value: Any, place: str) -> bool:
    if value not in (False, True):
        raise wrong_type(value, place, "true or false")
    return bool(value)


def number(value: Any, place: str) -> float:
    if type(value) not in (int, float) or not 0 <= value < 2**63:
        raise wrong_type(value, place, "a number, 0 or more")
    return float(value)


def positive(value: Any, place: str) -> float:
    if type(value) not in (int, float) or not 0 < value < 2**63:
        raise wrong_type(value, place, "a positive number")
    return float(value)


def count(value: Any, place: str) -> int:
    if type(value) not in (int, float) or not 0 < value < math.inf or value % 1:
        raise wrong_type(value, place, "a positive whole number")
    return int(value)


def one_of(*known: str) -> Parser:
    def parse(value: Any, place: str) -> str:
        if not isinstance(value, str):
            raise wrong_type(value, place, f"one of {', '.join(map(repr, known))}")
        require_known(value, known, f"{place} has the unknown value")
        return value

    return parse


def list_of(item: Parser) -> Parser:
    def parse(value: Any, place: str) -> tuple[Any, ...]:
        if not isinstance(value, list):
            raise wrong_type(value, place, "a list in square brackets")
        return tuple(item(each, place) for each in value)

    return parse


def require_known(word: str, known: Collection[str], complaint: str) -> None:
    if word not in known:
        same = [name for name in known if name.lower() == word.lower()]
        raise InputError(f"{complaint} {word!r}; {suggestion(same[0] if same else word, known)}")
