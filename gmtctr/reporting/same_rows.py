"""Compares runs that were trained on different data, on rows that are new to all of them."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from gmtctr.data.dataset import TEST
from gmtctr.data.labels.history import used_until
from gmtctr.errors import InputError, suggest
from gmtctr.inference.assessment import comparable
from gmtctr.inference.evaluation import with_input
from gmtctr.inference.judged import EvaluationRows
from gmtctr.inference.scorer import Scorer, Source
from gmtctr.io.finding import files_of
from gmtctr.live.store.location import Address
from gmtctr.reporting.figures import FIGURES, OF_PAGES, OF_ROWS, check_metric, shown
from gmtctr.reporting.files import MARKDOWN_OPENING, as_csv, as_markdown, write_report
from gmtctr.reporting.page import render
from gmtctr.reporting.paired import BASELINE, difference, resampled
from gmtctr.reporting.report import Report
from gmtctr.reporting.verdicts import verdict
from gmtctr.runs.calibration import ENOUGH
from gmtctr.runs.fitted import score_rows
from gmtctr.runs.manifest import MANIFEST
from gmtctr.storage import access_of, check_writable, mirror


def paired_table(
    rows: EvaluationRows, scores: Mapping[str, np.ndarray], metric: str | None
) -> pd.DataFrame:
    """A line for each run, with its figures and its difference from the first."""
    pages = rows.pages()
    check_metric(metric, pages > 0)
    metric = metric or ("page_auc" if pages >= ENOUGH else "auc")
    units, users = np.unique(rows.unit), len(rows.units_behind(metric))
    first, *others = (resampled(rows, s, [metric], units)[metric] for s in scores.values())
    gaps = [BASELINE, *(difference([draws], [first], users, FIGURES[metric]) for draws in others)]
    counts, lines = {"test_rows": len(rows), "pages": pages, "metric": metric}, []
    for (name, score), gap in zip(scores.items(), gaps, strict=True):
        figures = {f: rows.figure(f, score) for f in OF_ROWS if pages or f not in OF_PAGES}
        lines.append({"model": name, **counts, **figures, **gap._asdict()})
    return pd.DataFrame(lines)


def report_on_input(
    runs: Sequence[Path],
    source: Source,
    baseline: str | None,
    metric: str | None,
    events: Address | None,
    out: Path | None,
) -> Report:
    """The `baseline` is the first of the runs, unless it is named."""
    check_metric(metric)
    names = list(map(mirror.shown, runs))
    if len({run.resolve() for run in runs}) < max(len(runs), 2):
        raise InputError("input= compares two or more different runs: give runs=A,B.")
    if baseline is not None:
        if (baseline := mirror.shown(mirror.run_at(baseline))) not in names:
            raise InputError(f"baseline: there is no run '{baseline}'. {suggest(baseline, names)}")
        names.sort(key=lambda name: name != baseline)
    if not out and mirror.is_copy(runs[0]):
        raise InputError("Add out=FOLDER, for the comparison.")
    out = out or runs[0].resolve().parent / "comparison"
    check_writable(out)
    logs, scores, notes, used, histories = [], {}, [], [], {}
    for name in names:
        with closing(Scorer(name, events=events)) as scorer:
            state = scorer.trained if events is None else scorer.snapshot()
            if state.graph and state.dataset.settings.timed:
                histories[name] = state.dataset.log.time
            state, log, remarks = with_input(scorer, source, state)
            score = score_rows(*scorer.model_on(state), log, np.arange(len(log)))[:, 0]
        data = scorer.dataset.settings
        scores[name] = comparable(score, data.negative_rate)
        used.append(
            log.as_of <= used_until(scorer.dataset) if data.timed else np.zeros(len(log), bool)
        )
        logs.append(log)
        notes += remarks
        if not np.array_equal(log.label, logs[0].label):
            raise InputError(
                f"{names[0]} and {name} find different rows or labels in the input, so they cannot "
                "be compared. Their label, window and data.drop must be the same."
            )
    judged, is_used = np.all([log.part == TEST for log in logs], axis=0), np.any(used, axis=0)
    if count := int((judged & is_used).sum()):
        notes.append(
            f"Left out {count:,} rows that are no later than a run's training or validation rows."
        )
    if not len(rows := np.flatnonzero(judged & ~is_used)):
        raise InputError(" ".join([*notes[-1:], "No row is left to compare on: give later ones."]))
    notes += _unequal_histories(histories, logs[0].time.min())
    scores = {name: score[rows] for name, score in scores.items()}
    table, none = paired_table(EvaluationRows.of(logs[0], rows), scores, metric), pd.DataFrame()
    notes, lines, finding = [*dict.fromkeys(notes)], table.to_dict("records"), verdict(table)
    page = render(
        "same_rows.html", lines=lines, figures=shown(lines[0]), verdict=finding, notes=notes
    )
    markdown = f"{MARKDOWN_OPENING}\n\n## Runs on the same rows\n\n{as_markdown(table, notes)}\n"
    texts = {"report.html": page, "report.md": markdown, "report.csv": as_csv(table)}
    write_report(out, texts, access_of(*(run / MANIFEST for run in runs), *files_of(source)))
    columns = ["model", "metric", "difference", "low", "high", "verdict"]
    summary = "\n".join([" ".join(finding), *notes])
    return Report(table, none, none, {}, out / "report.html", summary, none, table[columns])


def _unequal_histories(times: Mapping[str, np.ndarray], start: int) -> list[str]:
    """Warnings of runs whose graph lacks rows that another's has, before the input's `start`."""
    notes = []
    for name, time in times.items():
        spans = (np.searchsorted(other, [time[-1] + 1, start]) for other in times.values())
        if (missing := max(last - first for first, last in spans)) > 0:
            notes.append(
                f"Warning: {name} lacks {missing:,} rows of history that another run has, which is "
                "to its disadvantage. Give events=, or put those rows in the input too."
            )
    return notes
