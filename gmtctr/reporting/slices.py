"""Test figures within parts of the rows: by how much history they have, or by a column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gmtctr.io.names import plain_name
from gmtctr.metrics import PAGE_FIGURES
from gmtctr.reporting.collect import Contest
from gmtctr.reporting.columns import sliceable
from gmtctr.reporting.figures import sliced_by

HISTORY = ""  # The `by` of the cold-start slices. No column can have this name.


def slice_table(contest: Contest, by: Sequence[str]) -> pd.DataFrame:
    """A line for each slice and contender. Columns that the contest lacks are passed over."""
    figures = list(dict.fromkeys(["auc", sliced_by(contest.metric)]))
    paged, lines = figures[-1] in PAGE_FIGURES, []
    for name, part in contest.contenders[0].figures[0]["slices"].items():
        for contender in contest.contenders:
            means = [contender.test("slices", name, figure).mean() for figure in figures]
            lines.append((HISTORY, name, part["rows"], contender.name, *means, part.get("pages")))
    offered = {plain_name(name): (name, divide) for name, divide in sliceable(contest).items()}
    for column, divide in filter(None, map(offered.get, dict.fromkeys(map(plain_name, by)))):
        for name, inside in divide():
            rows = contest.rows.take(inside)
            pages = rows.pages() if paged else None
            for contender in contest.contenders:
                means = [
                    np.mean([rows.figure(figure, score[inside]) for score in contender.scores])
                    if contender.test(figure).notna().all()
                    else np.nan
                    for figure in figures
                ]
                lines.append((column, name, len(rows), contender.name, *means, pages))
    table = pd.DataFrame(lines, columns=["by", "slice", "rows", "model", *figures, "pages"])
    return table if paged else table.drop(columns="pages")
