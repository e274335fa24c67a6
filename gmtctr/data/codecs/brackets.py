"""Lists that a tool has printed in brackets: Python, JSON, NumPy, PostgreSQL, Spark or R."""

import json
import re
from contextlib import suppress

_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_CALLS = r"(?:array|Array|ArrayBuffer|ArraySeq|WrappedArray|List|c|set)\("
OPENING = rf"^(?:[\[{{(]|{_CALLS})"  # how each such list starts

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+" """.strip()
# NumPy puts no comma between values, and from version 2 prints each scalar with its type.
_TEXT = re.compile(
    rf"""(?:np\.str_\(|[bu])?({_QUOTED})\)?(?=\s*+(?:,|\Z)|\s++(?:b?['"]|None|nan|\.\.\.))""", re.S
)
_BEGUN = re.compile(rf"""\[\s*+(?:(?:{_QUOTED})\s*+[,'"]|\d++,\s*+\d++,)""", re.S)
_SCALAR = re.compile(r"np\.\w+\((.*)\)")
_NUMBER = r"(?:[-+]?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?|nan|True|False|None|\.\.\.)"
_SPACED = re.compile(rf"""{_NUMBER}(?=\s++(?:b?['"]|{_NUMBER}(?:\s|\Z)))""")
_MARKS = re.compile(rf"""[][{{}}(),]|(?<=[\[{{(,: ])(?:{_QUOTED})""", re.S)
_GAP, _BARE = re.compile(r"[\s,]*+"), re.compile("[^,]*+")
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|.)", re.S)
_NO_VALUE = ("None", "null", "NULL", "nan", "NaN", "NA", "<NA>")
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class CutShortError(ValueError):
    """The text is a list, of which a tool has left out a part."""


def parse_list(text: str) -> list[str] | None:
    """The values of a list in brackets, or None if the text is not one."""
    if not (opening := re.match(OPENING, text)):
        return None
    if text[0] == "[":
        with suppress(ValueError, RecursionError):
            values = [
                v if type(v) is str else _as_json(v)
                for v in json.loads(text)
                if v is not None and v == v
            ]
            "".join(values).encode()  # JSON allows half of a surrogate pair
            return values
    body = text[opening.end() :]
    if not body.endswith(_CLOSERS[opening[0][-1]]):
        if _BEGUN.match(text) and "]" not in text:
            raise CutShortError
        return None
    body = body[:-1].strip()
    if opening[0].lower() == "array(" and body.startswith("["):
        return parse_list(body[: body.rfind("]") + 1])
    if text[0] == "(" and body and "," not in body:  # as in (not set)
        return None
    if text[0] == "{" and re.match(rf"(?:{_QUOTED})\s*+:", body):  # an object
        return None
    return _values(body, opening[0][-1])


def _values(body: str, opener: str) -> list[str] | None:
    values, at = [], 0
    while (at := _end(_GAP.match(body, at))) < len(body):
        if quoted := _TEXT.match(body, at):
            values.append(_ESCAPE.sub(_unescaped, quoted[1][1:-1]))
            at = quoted.end()
            continue
        if body[at] in ("{" if opener == "{" else _CLOSERS):  # PostgreSQL quotes only braces
            end = _end_of_nested(body, at)
        else:
            end = _end(_SPACED.match(body, at) or _BARE.match(body, at))
            if opener != "(" and _CLOSERS[opener] in body[at:end].partition(opener)[0]:
                return None  # the list has ended, as in [a]|[b]
        value, at = body[at:end].strip(), end
        if value == "...":
            raise CutShortError
        if scalar := _SCALAR.fullmatch(value):
            value = scalar[1]
        if value not in _NO_VALUE:
            values.append(value[:-1] if re.fullmatch(r"-?\d++\.", value) else value)
    return values


def _end(match: re.Match[str] | None) -> int:
    return match.end() if match else 0


def _end_of_nested(body: str, start: int) -> int:
    """Where a list or an object within the list ends."""
    depth = 0
    for mark in _MARKS.finditer(body, start):
        if mark[0] == "," and depth <= 0:
            return mark.start()
        depth += (mark[0] in _CLOSERS) - (mark[0] in _CLOSERS.values())
    return len(body)


def _unescaped(escape: re.Match[str]) -> str:
    if len(code := escape[1]) == 1:
        return {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)
    number = int(code[1:], 16)
    return escape[0] if 0xD800 <= number < 0xE000 else chr(number)
