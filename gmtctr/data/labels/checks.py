"""What the settings of labels and targets must obey. Each check raises ValueError."""

from typing import TYPE_CHECKING

from gmtctr.errors import suggest
from gmtctr.io.names import plain_name

if TYPE_CHECKING:
    from gmtctr.data.schema import DataSettings


def check_label(data: "DataSettings") -> None:
    if data.event:
        _check_events(data)
    elif data.impression or any(target.positive for target in data.all_targets):
        raise ValueError("impression and positive need data.event, the column of their words.")
    if not data.label and not (data.user and data.item):
        raise ValueError("add data.label=COLUMN, the column that holds 0 or 1.")
    if not data.label and data.threshold is not None:
        raise ValueError("data.threshold needs data.label, the column that it applies to.")
    if not data.labelled and data.baseline_score:
        raise ValueError("data.baseline_score needs data.label: drawn negatives have no score.")
    if not data.labelled and data.negative_rate < 1:
        raise ValueError("data.negative_rate needs data.label: this log has no negatives.")
    if data.labelled and data.negatives != type(data.negatives)():
        raise ValueError("data.negatives is for a log of positives only: leave data.label out.")


def _check_events(data: "DataSettings") -> None:
    for key in ("user", "item", "time", "impression", "positive"):
        if not getattr(data, key):
            raise ValueError(f"data.event needs data.{key}.")
    shown = set(map(plain_name, data.impression))
    for target in data.all_targets:
        if target.label or target.label_time or target.threshold is not None:
            raise ValueError(
                "with data.event, labels and their times come from the events. Leave out "
                "label, label_time and threshold, and name the kinds of event in positive."
            )
        if both := shown & set(map(plain_name, target.positive)):
            raise ValueError(f"'{min(both)}' cannot be both an impression and a positive.")


def check_targets(data: "DataSettings") -> None:
    if not data.labelled and (data.targets or data.has_late_labels):
        raise ValueError("targets, label_time and window need data.label or data.event.")
    if data.has_late_labels and not data.timed:
        raise ValueError("label_time, window and event need data.time, and no random split.")
    names = list(map(plain_name, data.target_names))
    for number, target in enumerate(data.all_targets):
        if names[number] in names[:number]:
            raise ValueError(f"'{target.name}' is a target twice. data.label is the first.")
        if target.given and plain_name(target.given) not in names[:number]:
            raise ValueError(
                f"'{target.name}' is given '{target.given}', which is not an earlier target. "
                + suggest(target.given, data.target_names[:number])
            )
        columns = {plain_name(column) for column in (target.label, target.label_time) if column}
        if number in data.timed_targets and columns & set(map(plain_name, data.outcomes)):
            raise ValueError(
                f"'{target.name}' arrives at its own time, and an outcome with the label. Take "
                "it out of data.outcomes: later rows read it from its time on in any case."
            )
