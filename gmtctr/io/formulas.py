"""Text in CSV that a spreadsheet would run as a formula, and the mark that keeps it text.

The mark is an apostrophe and a space. Other programs write a bare apostrophe before a sign, as in
'+44 or '@home', and that is part of the value.
"""

import pyarrow as pa
import pyarrow.compute as pc

# A value that has the mark already gets another, so that exactly one is always taken off.
_FORMULA = r"(?:' )*(?: *[-+=@\t\r\n])"
_NUMBER = r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?%?\s*$"
MARKED = rf"' ({_FORMULA})"  # the start of a value; its group is what stays


def marked(text: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(text, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "' "), text)
