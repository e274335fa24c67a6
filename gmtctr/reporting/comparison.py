"""Everything that a report finds, before it is written as HTML, Markdown or CSV."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gmtctr.errors import InputError, suggest
from gmtctr.io.names import plain_name
from gmtctr.reporting.collect import (
    Contender,
    Contest,
    contests,
    differing,
    find_runs,
    further_contests,
)
from gmtctr.reporting.columns import sliceable
from gmtctr.reporting.delays import USUAL, delay_table
from gmtctr.reporting.figures import check_metric
from gmtctr.reporting.leaderboard import Draws, choose_baseline, differences, leaderboard
from gmtctr.reporting.slices import slice_table
from gmtctr.reporting.verdicts import cautions, disagreement, verdict


@dataclass(frozen=True)
class Standing:
    """The findings on one target."""

    contest: Contest
    baseline: Contender
    reason: str  # why that is the baseline
    table: pd.DataFrame
    differences: pd.DataFrame

    @property
    def warnings(self) -> list[str]:
        return disagreement(self.contest.metric, self.differences) + cautions(self.contest)

    @property
    def findings(self) -> list[str]:
        """The verdict and the warnings, in words."""
        target = f"For {self.contest.target}: " if self.contest.target else ""
        return [target + " ".join(verdict(self.table)), *self.warnings]


@dataclass(frozen=True)
class Comparison:
    """The findings on one set of test rows."""

    main: Standing  # on the label
    further: list[Standing]  # on each further target
    slices: pd.DataFrame
    delays: pd.DataFrame

    @property
    def title(self) -> str:
        line = self.main.table.iloc[0]
        pages = f", {line['pages']:,} pages with both labels" if line["pages"] else ""
        return f"{line['data']}, {line['test_rows']:,} test rows{pages}"

    @property
    def lacks_delays(self) -> bool:
        usual = self.delays[self.delays["delay"].isin(USUAL)].query("visibility == 'rolling'")
        return bool(usual["auc"].isna().any())


def check_choices(found: Sequence[Contest], baseline: str | None, metric: str | None) -> None:
    names = dict.fromkeys(c.name for contest in found for c in contest.contenders)
    if baseline is not None and baseline not in names:
        raise InputError(f"baseline: there is no model '{baseline}'. {suggest(baseline, names)}")
    check_metric(metric, any(contest.metric == metric for contest in found))


def compare(
    folder: Path, baseline: str | None, by: Sequence[str], metric: str | None
) -> tuple[list[Comparison], dict[str, str]]:
    """A comparison for each set of test rows, and the cause for each job that left no run."""
    check_metric(metric)
    runs, failures = find_runs(folder)
    if not runs:
        causes = "".join(f"\n{name} failed: {cause}" for name, cause in failures.items())
        raise InputError(f"{folder} holds no finished run.{causes}")
    if not (tested := [run for run in runs if run.has_predictions]):
        raise InputError(
            f"{runs[0].folder} was trained on all rows, so it has no test figures. "
            f"Report on the run that it refits: {runs[0].config['refit']}"
        )
    found = contests(tested, metric)
    check_choices(found, baseline, metric)
    for column in by:
        offered = dict.fromkeys(name for contest in found for name in sliceable(contest))
        if plain_name(column) not in map(plain_name, offered):
            raise InputError(
                f"by: these runs hold no column '{column}'. {suggest(column, offered)} "
                f"If it is in the log, train with 'data.keep=[{column}]'. If it is in a table, "
                "add it to data.items.features or data.users.features."
            )
    comparisons = []
    for contest in found:
        data = _data_name(contest, found)
        main = standing(contest, data, *choose_baseline(contest, baseline))
        others = further_contests(contest, metric)
        further = [standing(other, data, *baseline_for_target(other, main)) for other in others]
        details = slice_table(contest, by), delay_table(contest)
        comparisons.append(Comparison(main, further, *details))
    return comparisons, failures


def standing(
    contest: Contest, data: str, baseline: Contender, reason: str, draws: Draws | None = None
) -> Standing:
    table = leaderboard(contest, gaps := differences(contest, baseline.name, draws))
    table.insert(0, "data", data)
    return Standing(contest, baseline, reason, table, gaps)


def baseline_for_target(contest: Contest, main: Standing) -> tuple[Contender, str]:
    """That of the label, if it has this further target too."""
    baseline, reason = choose_baseline(contest, main.baseline.name)
    return baseline, "as for the label" if baseline.name == main.baseline.name else reason


def _data_name(contest: Contest, found: Sequence[Contest]) -> str:
    """The data's name, with up to three settings that tell it from other data of that name."""
    own, every = contest.models[0].settings, [other.models[0].settings for other in found]
    namesakes = [other for other in every if other["data.name"] == own["data.name"]]
    keys = [key for key in differing(own, namesakes) if key.startswith("data.")]
    return " ".join([own["data.name"], *(f"{key}={own[key]}" for key in keys[:3])])


def delay_command(folder: Path) -> str:
    """The command that measures and stores the figures at each of the usual delays."""
    return f"gmtctr evaluate run={shlex.quote(str(folder))} delay={','.join(USUAL)}"
