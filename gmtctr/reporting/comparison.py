"""Everything that a report finds, before it is written as HTML, Markdown or CSV."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from gmtctr.errors import InputError, suggest
from gmtctr.io.names import plain_name
from gmtctr.reporting.collect import Contest, contests, differing, find_runs, further_contests
from gmtctr.reporting.columns import sliceable
from gmtctr.reporting.delays import USUAL, delay_table
from gmtctr.reporting.figures import OF_LISTS, check_metric
from gmtctr.reporting.first_choices import first_choices
from gmtctr.reporting.leaderboard import Draws, choose_baseline, differences, leaderboard
from gmtctr.reporting.lists import list_contest
from gmtctr.reporting.slices import slice_table
from gmtctr.reporting.text import rows_and_pages
from gmtctr.reporting.verdicts import cautions, disagreement, verdict
from gmtctr.storage.mirror import shown


@dataclass(frozen=True)
class Standing:
    """The findings on one target."""

    contest: Contest
    baseline: str  # the name of a contender
    reason: str  # why that is the baseline
    table: pd.DataFrame
    differences: pd.DataFrame

    @property
    def warnings(self) -> list[str]:
        return disagreement(self.contest.metric, self.differences) + cautions(self.contest)

    @cached_property
    def in_practice(self) -> list[str]:
        return first_choices(self.contest, self.baseline)

    @property
    def findings(self) -> list[str]:
        """The verdict and the warnings, in words."""
        target = f"For {self.contest.target}: " if self.contest.target else ""
        return [target + " ".join(verdict(self.table)), *self.in_practice, *self.warnings]


@dataclass(frozen=True)
class Comparison:
    """The findings on one set of test rows."""

    contest: Contest  # on the label's rows
    standings: list[Standing]  # the one that decides, then each further target, then any lists
    slices: pd.DataFrame
    delays: pd.DataFrame

    @property
    def title(self) -> str:
        line = self.standings[0].table.iloc[0].to_dict()
        return f"{line['data']}, {rows_and_pages(line)}"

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
    check_metric(metric, lists=True)
    runs, failures = find_runs(folder)
    if not runs:
        causes = "".join(f"\n{name} failed: {cause}" for name, cause in failures.items())
        raise InputError(f"{folder} holds no finished run.{causes}")
    if not (tested := [run for run in runs if run.has_predictions]):
        raise InputError(
            f"{runs[0].folder} was trained on all rows, so it has no test figures. "
            f"Report on the run that it refits: {runs[0].config['refit']}"
        )
    of_rows = None if metric in OF_LISTS else metric
    found = contests(tested, of_rows)
    listed = [list_contest(contest, metric) for contest in found]
    if metric in OF_LISTS and not all(listed):
        raise InputError(
            f"metric={metric} needs the figures of lists. Store them with: gmtctr evaluate "
            f"run={shlex.quote(str(folder))} catalogue=true"
        )
    check_choices([*found, *(lists[0] for lists in listed if lists)], baseline, of_rows)
    for column in by:
        offered = dict.fromkeys(name for contest in found for name in sliceable(contest))
        if plain_name(column) not in map(plain_name, offered):
            raise InputError(
                f"by: these runs hold no column '{column}'. {suggest(column, offered)} "
                f"If it is in the log, train with 'data.keep=[{column}]'. If it is in a table, "
                "add it to data.items.features or data.users.features."
            )
    comparisons = []
    for contest, lists in zip(found, listed, strict=True):
        targets, name = [contest, *further_contests(contest, of_rows)], _data_name(contest, found)
        ranked = standings(targets, name, baseline)
        if lists:
            (standing,) = standings([lists[0]], name, baseline, [lists[1]])
            ranked = [*ranked, standing] if lists[0].target else [standing, *ranked[1:]]
        tables = slice_table(contest, by), delay_table(contest)
        comparisons.append(Comparison(contest, ranked, *tables))
    return comparisons, failures


def standings(
    targets: Sequence[Contest], data: str, baseline: str | None, draws: Sequence[Draws] = ()
) -> list[Standing]:
    """The label comes first. A further target takes its baseline, if that has the target too."""
    found: list[Standing] = []
    for contest, resamples in zip_longest(targets, draws):
        chosen, reason = choose_baseline(contest, found[0].baseline if found else baseline)
        if found and chosen.name == found[0].baseline:
            reason = "as for the label"
        table = leaderboard(contest, gaps := differences(contest, chosen.name, resamples))
        table.insert(0, "data", data)
        found.append(Standing(contest, chosen.name, reason, table, gaps))
    return found


def _data_name(contest: Contest, found: Sequence[Contest]) -> str:
    """The data's name, with up to three settings that tell it from other data of that name."""
    settings, every = contest.models[0].settings, [other.models[0].settings for other in found]
    namesakes = [other for other in every if other["data.name"] == settings["data.name"]]
    keys = [key for key in differing(settings, namesakes) if key.startswith("data.")]
    return " ".join([settings["data.name"], *(f"{key}={settings[key]}" for key in keys[:3])])


def delay_command(folder: Path) -> str:
    """The command that measures and stores the figures at each of the usual delays."""
    return f"gmtctr evaluate run={shlex.quote(shown(folder))} delay={','.join(USUAL)}"
