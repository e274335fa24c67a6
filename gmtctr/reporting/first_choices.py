"""What the difference between two models means for the items that they put first."""

import numpy as np

from gmtctr.reporting.collect import Contest
from gmtctr.reporting.figures import OF_LISTS, Figure, has_pages
from gmtctr.reporting.paired import difference, resampled
from gmtctr.reporting.setting import positive_words


def first_choices(contest: Contest, baseline: str) -> list[str]:
    """A sentence on the baseline and the best of the others, if the rows allow a comparison."""
    base = next(each for each in contest.contenders if each.name == baseline)
    other = next((each for each in contest.contenders if each is not base), None)
    if not (other and len(contest.rows)) or contest.metric in OF_LISTS:
        return []
    name, rows = "page_first" if has_pages(base.figures[0]) else "top_tenth", contest.rows
    ours, theirs = (
        [resampled(rows, score, [name], np.unique(rows.unit))[name] for score in contender.scores]
        for contender in (other, base)
    )
    gap = difference(ours, theirs, len(rows.units_behind(name)), Figure(name))
    if not gap.verdict:
        return []
    mine, its = (np.mean([seed[0] for seed in seeds]) for seeds in (ours, theirs))
    label = positive_words(next(iter(contest.datasets.values())).settings, contest.target)
    fact = f"Of the tenth of the rows that {other.name} scores highest, {mine:.1%} have {label}"
    if name == "page_first":
        fact = f"The item that {other.name} puts first has {label} on {mine:.1%} of the pages"
    points = f"{100 * gap.difference:+.1f} points"
    interval = f"95% interval {100 * gap.low:+.1f} to {100 * gap.high:+.1f}"
    return [f"{fact}, against {its:.1%} for {baseline}: {points} ({interval})."]
