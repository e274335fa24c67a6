"""The outcome of a retraining, which is kept in the new run's folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from gmtctr.data.added import ADDED, Intake
from gmtctr.errors import InputError
from gmtctr.runs.folder import Run
from gmtctr.storage import check_format, read_json, staged, write_json
from gmtctr.storage.mirror import is_copy, run_at, shown
from gmtctr.storage.objects import located

FORMAT_VERSION = 1
DECISION = "retraining.json"  # no part of the run's manifest


@dataclass(frozen=True)
class Retrained:
    """The outcome "accepted" stands for "promoted" where there was no link to repoint."""

    outcome: Literal["promoted", "accepted", "worse", "too few"]
    summary: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)  # the old run, and then the new one

    def __post_init__(self) -> None:
        object.__setattr__(self, "summary", shown(self.summary))


def write_decision(run: Path, result: Retrained, link: Path | None) -> None:
    lines = result.table.astype(object).where(result.table.notna(), None).to_dict("records")
    record = {"outcome": result.outcome, "summary": result.summary, "table": lines}
    place = link and os.path.relpath(link.parent.resolve() / link.name, run.resolve())
    place = shown(link) if link and is_copy(link) else place
    with staged(run / DECISION) as draft:
        write_json(draft, {"format_version": FORMAT_VERSION, **record, "link": place})


def read_decision(run: Path) -> Retrained:
    record = read_json(run / DECISION)
    check_format(record, FORMAT_VERSION, f"{run / DECISION} holds a decision")
    return Retrained(record["outcome"], record["summary"], pd.DataFrame(record["table"]))


def refuse_unless_in_use(run: Path, intake: Intake) -> None:
    """Refuses to prune for a run that never took over, or that the run in use is behind."""
    remedy = "Name the oldest run that you may go back to."
    is_decided = (run / DECISION).exists()
    if not (is_decided and read_decision(run).outcome in ("promoted", "accepted")):
        raise InputError(
            f"{run} was not accepted by gmtctr retrain, so the run in use may still need its "
            f"events. {remedy}"
        )
    link = read_json(run / DECISION).get("link")
    if link and (in_use := run_at(located(link, run))).exists():
        theirs = Intake.load(Run.skim(in_use).data_folder / ADDED)
        if not theirs.has(intake.stamps).all():
            raise InputError(
                f"{in_use.resolve()} is in use, and needs events that {run} was trained on. "
                + remedy
            )
