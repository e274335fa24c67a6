"""Everything that a report finds, before it is written as HTML, Markdown or CSV."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gmtctr.errors import InputError, suggest
from gmtctr.io.names import plain_name
from gmtctr.reporting.collect import Contender, Contest, contests, differing, find_runs
from gmtctr.reporting.delays import USUAL, delay_table
from gmtctr.reporting.leaderboard import choose_baseline, leaderboard
from gmtctr.reporting.slices import slice_table, sliceable


@dataclass(frozen=True)
class Comparison:
    """The findings on one set of test rows."""

    contest: Contest
    baseline: Contender
    reason: str  # why that is the baseline
    table: pd.DataFrame
    slices: pd.DataFrame
    delays: pd.DataFrame

    @property
    def title(self) -> str:
        return f"{self.table['data'].iloc[0]}, {len(self.contest.rows):,} test rows"

    @property
    def lacks_delays(self) -> bool:
        usual = self.delays[self.delays["delay"].isin(USUAL)].query("visibility == 'rolling'")
        return bool(usual["auc"].isna().any())

    def verdict(self) -> tuple[str, str]:
        """The finding in a sentence, and the figures behind it."""
        lines, base = self.table.to_dict("records"), self.baseline.name
        if self.table["auc"].isna().all():
            return "These test rows give no AUC.", "They all have the same label."
        if len(lines) == 1:
            return f"{base} has a test AUC of {lines[0]['auc']:.4f}.", "There is no other model."
        others = [line for line in lines if line["verdict"] not in ("", "baseline")]
        if not others:
            return "These test rows cannot tell the models apart.", "They hold too few users."
        better = [line for line in others if line["verdict"] == "better"]
        first = (better or others)[0]
        gap = (
            f"{first['difference']:+.4f} AUC "
            f"(95% interval {first['low']:+.4f} to {first['high']:+.4f})"
        )
        if better:
            also = f" Also better: {_listed(better[1:])}." if better[1:] else ""
            return f"{first['model']} is better than {base}.", f"The difference is {gap}.{also}"
        if unclear := [line for line in others if line["verdict"] == "cannot tell"]:
            return (
                f"No model is clearly better than {base}.",
                f"These rows cannot tell it from {_listed(unclear)}. "
                f"The best of the others, {first['model']}, is at {gap}.",
            )
        return (
            f"{base} is better than {'every other model' if others[1:] else first['model']}.",
            f"The nearest, {first['model']}, is at {gap}.",
        )


def _listed(lines: Sequence[dict]) -> str:
    names = [line["model"] for line in lines]
    names = [*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def compare(
    folder: Path, baseline: str | None, by: Sequence[str]
) -> tuple[list[Comparison], dict[str, str]]:
    """A comparison for each set of test rows, and the cause for each job that left no run."""
    runs, failures = find_runs(folder)
    if not runs:
        causes = "".join(f"\n{name} failed: {cause}" for name, cause in failures.items())
        raise InputError(f"{folder} holds no finished run.{causes}")
    if not (tested := [run for run in runs if run.has_predictions]):
        raise InputError(
            f"{runs[0].folder} was trained on all rows, so it has no test figures. "
            f"Report on the run that it refits: {runs[0].config['refit']}"
        )
    found = contests(tested)
    names = dict.fromkeys(c.name for contest in found for c in contest.contenders)
    if baseline is not None and baseline not in names:
        raise InputError(f"baseline: no model '{baseline}' in {folder}. {suggest(baseline, names)}")
    for column in by:
        offered = dict.fromkeys(name for contest in found for name in sliceable(contest))
        if plain_name(column) not in map(plain_name, offered):
            raise InputError(
                f"by: '{column}' is neither kept nor a categorical context column. "
                f"{suggest(column, offered)} To keep it, train with 'data.keep=[{column}]'."
            )
    comparisons = []
    for contest in found:
        base, reason = choose_baseline(contest, baseline)
        table = leaderboard(contest, base)
        table.insert(0, "data", _data_name(contest, found))
        details = slice_table(contest, by), delay_table(contest)
        comparisons.append(Comparison(contest, base, reason, table, *details))
    return comparisons, failures


def _data_name(contest: Contest, found: Sequence[Contest]) -> str:
    """The data's name, with up to three settings that tell it from other data of that name."""
    own, every = contest.models[0].settings, [other.models[0].settings for other in found]
    namesakes = [other for other in every if other["data.name"] == own["data.name"]]
    keys = [key for key in differing(own, namesakes) if key.startswith("data.")]
    return " ".join([own["data.name"], *(f"{key}={own[key]}" for key in keys[:3])])


def delay_command(folder: Path) -> str:
    """The command that measures and stores the AUC at each of the usual delays."""
    return f"gmtctr evaluate run={shlex.quote(str(folder))} delay={','.join(USUAL)}"
