"""Categories that may be one value in two spellings. They stay apart, and the user is told."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.fields import Column
from gmtctr.data.content.columns import Content
from gmtctr.data.fields import Field
from gmtctr.io.chunks import spans

_MOST = 1000  # a column with more values holds codes, in which case may matter
_SPELLINGS = (
    (r"[,. ](\d{3})\b|\b\.$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d)[ t]00:00:00(z|\+00(:00)?)?$", r"\1"),
    ("^true$", "1"),
    ("^false$", "0"),
)


def find_twins(field: Field, values: Column, known: pa.Array | None = None) -> list[str]:
    """A note on the first of `values` that is another, or a `known` one, but for its spelling."""
    if isinstance(values, np.ndarray | Content) or field.buckets:
        return []
    values = values.flatten() if field.kind == "list" else values
    if known is not None and len(known) > _MOST:
        return []
    found = values[:0]
    for span in spans(len(values)):
        found = pc.unique(pa.chunked_array([found, values[span]]))
        if len(found) > 2 * _MOST:
            return []
    values = found
    if known is None:
        known = values
    else:
        values = values.filter(pc.invert(pc.is_in(values, value_set=known)))
    if not 0 < len(values) <= _MOST:
        return []
    twins = known.take(pc.index_in(_loose(values), value_set=_loose(known)))
    for value, twin in zip(values.to_pylist(), twins.to_pylist(), strict=True):
        if twin is not None and twin != value:
            return [f"Column '{field.name}': {value!r} and {twin!r} are read as different values."]
    return []


def _loose(text: pa.Array) -> pa.Array:
    text = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    for spelling, plain in _SPELLINGS:
        text = pc.replace_substring_regex(text, spelling, plain)
    return text
