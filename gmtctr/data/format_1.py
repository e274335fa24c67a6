"""The codecs of a data set of format 1, which stored none, recovered from what it did store."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gmtctr.data.codecs.categories import CategoryCodec, ListCodec
from gmtctr.data.codecs.fields import FieldCodec
from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.codecs.labels import LabelCodec
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.codecs.stored import Codecs
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.encoders import Encoders
from gmtctr.data.schema import DataSettings


def recover_codecs(
    data: DataSettings,
    clock: dict[str, Any] | None,
    times: np.ndarray,
    fields: tuple[Encoders, Encoders],
    entities: Mapping[str, tuple[pa.Array, Encoders]],
) -> Codecs:
    """`times` are the log's, `fields` its context and outcomes, and `entities` have their IDs."""
    context, outcomes = (_field_codecs(encoders, data) for encoders in fields)
    time, label = None, outcomes.get(data.label or "")
    if clock:
        first = times[0] or times[min(int(times.searchsorted(1)), len(times) - 1)]
        time = TimeCodec(clock["spelling"], data.time_format, int(first), clock["typical"])
    if not isinstance(label, NumberCodec):
        label = _number_codec(np.array([0.5, data.threshold or 1]), data)
    return Codecs(
        time=time,
        label=LabelCodec(label, data.threshold) if data.label else None,
        context=context,
        outcomes=outcomes,
        ids={name: IdCodec.fit(ids, data.anonymous) for name, (ids, _) in entities.items()},
        features={name: _field_codecs(entities[name][1], data) for name in data.tables},
        entity_times=dict.fromkeys(data.tables, time) if time else {},
    )


def _field_codecs(encoders: Encoders, data: DataSettings) -> dict[str, FieldCodec]:
    codecs: dict[str, FieldCodec] = {}
    for field, fitted in zip(encoders.fields, encoders.fitted, strict=True):
        if field.kind == "numeric":
            codecs[field.name] = _number_codec(fitted["value"].to_numpy(), data)
        elif field.kind == "list":
            codecs[field.name] = ListCodec(data.list_separator(field.name))
        elif not field.is_id:
            codecs[field.name] = CategoryCodec()
    return codecs


def _number_codec(values: np.ndarray, data: DataSettings) -> NumberCodec:
    """Reads 1,234 and 1.234 as whichever number is more like these training `values`."""
    if data.decimal:
        return NumberCodec(data.decimal == "comma", data.decimal == "point", data.decimal)
    whole, large = bool((values % 1 == 0).all()), bool(np.abs(values).max() >= 1000)
    two_decimals = bool((values.round(2) == values).all())
    return NumberCodec(whole and large, whole or (large and two_decimals))
