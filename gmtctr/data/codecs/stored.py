"""All the codecs of a data set."""

from pydantic import BaseModel, ConfigDict

from gmtctr.data.codecs.fields import FieldCodec
from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.codecs.labels import LabelCodec
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.codecs.positions import PositionCodec
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.times import LATEST


class Codecs(BaseModel):
    """A further column's codec is a further attribute, with a default for earlier data sets."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    time: TimeCodec | None
    label: LabelCodec | None
    context: dict[str, FieldCodec]  # by column
    outcomes: dict[str, FieldCodec]
    ids: dict[str, IdCodec]  # by node type
    features: dict[str, dict[str, FieldCodec]]  # by node type, then by column
    entity_times: dict[str, TimeCodec]  # by node type, for `created` or `valid_from`
    position: PositionCodec | None = None
    weight: NumberCodec | None = None
    targets: dict[str, LabelCodec] = {}  # of the further targets, by name
    label_times: dict[str, TimeCodec] = {}  # by the name of the target
    events: tuple[str, ...] = ()  # the kinds of line in a log of events, impressions aside
    of_requests: tuple[
        str, ...
    ] = ()  # the kinds among them whose lines name their impression's page
    lag: int = 0  # rows that are no more than this many microseconds apart do not see each other
    pause: int = LATEST  # a longer time with no impression means that events have stopped coming
