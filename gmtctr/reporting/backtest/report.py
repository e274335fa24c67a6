"""A backtest's findings, as tables, as words and as a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gmtctr.experiments.backtest import Folds
from gmtctr.experiments.spans import readable
from gmtctr.reporting.backtest.decay import advice, age_text, decay_table
from gmtctr.reporting.backtest.pooling import Pool, further_periods, period_contests, pooled
from gmtctr.reporting.charts import Chart, Series, linear_axis, ordinal_axis
from gmtctr.reporting.comparison import Standing, check_choices, standings
from gmtctr.reporting.curves import line_chart
from gmtctr.reporting.figures import FIGURES
from gmtctr.reporting.files import Summarised, as_csv, write_report
from gmtctr.reporting.leaderboard import differences
from gmtctr.reporting.page import board, render
from gmtctr.reporting.verdicts import limits


@dataclass(frozen=True, repr=False)
class Backtest(Summarised):
    table: pd.DataFrame  # a report's leaderboard, whose figures are means over the periods
    targets: pd.DataFrame  # the same, with a line for each further target and model
    periods: pd.DataFrame  # a line for each period and model
    decay: pd.DataFrame  # a line for each model and age
    failures: dict[str, str]  # the cause, for each fold's job that failed
    page: Path  # the tables lie beside it, as CSV
    summary: str  # the verdict, any warnings, and how often to retrain


def build_backtest(folds: Folds, baseline: str | None, metric: str | None) -> Backtest:
    found = period_contests(folds, metric)
    pools = [pooled(target, metric) for target in (found, *further_periods(found, metric))]
    wholes, data = [pool.whole for pool in pools], found[0].runs[0].config["data"]["name"]
    check_choices(wholes[:1], baseline, metric)
    main, *further = ranked = standings(wholes, data, baseline, [p.mean_draws for p in pools])
    periods, decay = _by_period(folds, pools[0], main), decay_table(pools[0], folds.periods)
    lines = pd.concat([standing.table for standing in ranked], ignore_index=True)
    tables = {"backtest.csv": lines, "periods.csv": periods, "decay.csv": decay}
    sheets = {name: as_csv(table) for name, table in tables.items()}
    page = folds.out / "backtest.html"
    access = min(run.access for run in found[0].runs)
    write_report(folds.out, {page.name: _page(folds, ranked, periods, decay)} | sheets, access)
    verdict, *warnings = main.findings
    words = [verdict, *_steadiness(main, periods), *warnings]
    words += [sentence for standing in further for sentence in standing.findings]
    summary = "\n".join([*words, *limits(main.contest), *advice(decay)])
    targets = lines[len(main.table) :].reset_index(drop=True)
    return Backtest(main.table, targets, periods, decay, folds.failures, page, summary)


def _by_period(folds: Folds, pool: Pool, main: Standing) -> pd.DataFrame:
    lines = []
    for number, (period, contest) in enumerate(zip(folds.periods, pool.periods, strict=True)):
        facts = {
            "period": number + 1,
            "start": readable(period.start, folds.clock),
            "end": readable(period.end, folds.clock),
            "training_rows": contest.runs[0].metrics["rows"]["train"],
            "rows": len(contest.rows),
            "pages": contest.rows.pages(),
            "metric": contest.metric,
        }
        gaps = differences(contest, main.baseline, pool.draws[number])
        gaps = gaps[gaps["figure"] == contest.metric].drop(columns=["target", "figure"])
        lines += [facts | line for line in gaps.to_dict("records")]
    return pd.DataFrame(lines)


def _steadiness(main: Standing, periods: pd.DataFrame) -> list[str]:
    """In how many periods each model is ahead. The pooled interval covers no other periods."""
    sign, words = FIGURES[main.contest.metric].sign, []
    for model, lines in periods.dropna(subset="difference").groupby("model", sort=False):
        counts = lines["verdict"].value_counts()
        clear = ", ".join(f"{v} in {counts[v]}" for v in ("better", "worse") if v in counts)
        words.append(
            f"{model} is ahead of {main.baseline} in {(sign * lines['difference'] > 0).sum()} "
            f"of {len(lines)} periods" + (f" (clearly {clear})." if clear else ".")
        )
    return words


def _page(folds: Folds, ranked: list[Standing], periods: pd.DataFrame, decay: pd.DataFrame) -> str:
    main = ranked[0]
    names = [contender.name for contender in main.contest.contenders]
    decay = decay.assign(age_text=[age_text(age) for age in decay["age"]])
    return render(
        "backtest.html",
        part=board(ranked),
        deciding=FIGURES[main.contest.metric],
        failures=folds.failures,
        steadiness=_steadiness(main, periods),
        zone="" if folds.clock.is_ticks else " (UTC)",
        periods=[lines.to_dict("records") for _, lines in periods.groupby("period")],
        period_charts=list(filter(None, _period_charts(main, periods, names))),
        advice=advice(decay),
        decay=decay.to_dict("records"),
        decay_chart=_decay_chart(main, decay, names),
    )


def _series(table: pd.DataFrame, names: Sequence[str], x: pd.Series, y: str) -> list[Series]:
    return [
        Series(name, key, list(zip(x[lines], table[y][lines], strict=True)))
        for key, name in enumerate(names)
        if (lines := table["model"] == name).any()
    ]


def _period_charts(
    main: Standing, periods: pd.DataFrame, names: Sequence[str]
) -> list[Chart | None]:
    figure, at = FIGURES[main.contest.metric], periods["period"] - 1
    axis = ordinal_axis("Period", [str(number) for number in periods["period"].unique()])
    values, gaps = (_series(periods, names, at, y) for y in ("value", "difference"))
    note = "Each point is a model that was trained on what came before its period."
    return [
        line_chart(f"{figure.heading} by period", note, lambda _: axis, figure.heading, values),
        line_chart(
            f"Difference from {main.baseline}",
            "The dashed line is the baseline.",
            lambda _: axis,
            f"Difference in {figure.compared_title}",
            gaps,
            level=0,
        ),
    ]


def _decay_chart(main: Standing, decay: pd.DataFrame, names: Sequence[str]) -> Chart | None:
    if decay.empty:
        return None
    days = decay["age"].max() >= pd.Timedelta(days=2)
    ages = decay["age"].dt.total_seconds() / (86_400 if days else 3600)
    series = [
        Series(one.name, one.key, [(0, 0), *one.points])
        for one in _series(decay, names, ages, "difference")
    ]
    return line_chart(
        "An ageing model against a fresh one",
        "The dashed line is a model that is retrained before each period.",
        lambda xs: linear_axis(f"{'Days' if days else 'Hours'} without retraining", xs),
        f"Difference in {FIGURES[main.contest.metric].compared_title}",
        series,
        level=0,
    )
