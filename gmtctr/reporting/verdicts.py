"""What a comparison shows, in words, and what its reader should beware of."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from gmtctr.experiments.cautions import miscalibrated, too_few
from gmtctr.reporting.collect import Contest
from gmtctr.reporting.figures import FIGURES, OF_LISTS
from gmtctr.reporting.text import Line, interval

_POOLED = (
    "Pooled AUC also rewards knowing which users respond, so it cannot show whether a model orders "
    "the candidates of one request better. "
)


def verdict(table: pd.DataFrame) -> tuple[str, str]:
    """The finding of a leaderboard in a sentence, and the figures behind it."""
    lines = table.to_dict("records")
    metric = lines[0]["metric"]
    title = FIGURES[metric].title
    if not lines[0]["test_rows"]:
        return "There are no test rows to judge by.", "The window of each is still open."
    if table[metric].isna().all():
        cause = "No user has both labels." if metric == "gauc" else "They all have the same label."
        return f"These test rows give no {title}.", cause
    if len(lines) == 1:
        model, value = lines[0]["model"], lines[0][metric]
        return f"{model} has a test {title} of {value:.4f}.", "There is no other model."
    base = next(line["model"] for line in lines if line["verdict"] == "baseline")
    others = [line for line in lines if line["verdict"] not in ("", "baseline")]
    if not others:
        cause = "They hold too few users."
        if table[metric].count() == 1:
            cause = f"Only {base} has a {title}."
        return "These test rows cannot tell the models apart.", cause
    better = [line for line in others if line["verdict"] == "better"]
    first = (better or others)[0]
    gap = gap_text(first, metric)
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


def gap_text(line: Line, metric: str) -> str:
    unit = FIGURES[metric].compared_title
    return f"{line['difference']:+.4f} {unit} (95% interval {interval(line)})"


def _listed(lines: Sequence[dict]) -> str:
    names = [line["model"] for line in lines]
    names = [*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def limits(contest: Contest) -> list[str]:
    """What the test figures leave open."""
    return [] if contest.metric in OF_LISTS else _without_events(contest) + _pooled(contest)


def _without_events(contest: Contest) -> list[str]:
    figure, found = FIGURES[contest.metric], []
    for model in contest.models:
        stale = (run.metrics["test_without_events"] or {} for run in model.runs)
        values: list[Any] = [figures.get(contest.metric) for figures in stale]
        if None not in values:
            found.append(f"{sum(values) / len(values):{figure.form}} for {model.name}")
    sentence = (
        f"If you score files and post no new events, test {figure.title} is {', '.join(found)}."
    )
    return [sentence] if found else []


def _pooled(contest: Contest) -> list[str]:
    """What a verdict by pooled AUC leaves open. There is nothing to add to any other verdict."""
    figures = contest.contenders[0].figures[0]
    if contest.metric != "auc":
        return []
    if contest.runs[0].metrics["sampled_negatives"]:
        return [
            "AUC depends on how negatives were drawn. To judge by lists, leave metric= out. A "
            "run that lacks their figures needs gmtctr evaluate with catalogue=true."
        ]
    if "pages" not in figures:
        return [_POOLED + "If the log says which rows were shown together, name that in data.page."]
    if not figures["pages"]:
        return [_POOLED + "No test page has both labels: check that data.page names a request."]
    return [_POOLED + "Leave metric= out to judge by page AUC."]


def disagreement(metric: str, gaps: pd.DataFrame) -> list[str]:
    """A warning if GAUC gives other verdicts than pooled AUC. `gaps` are the `differences`."""
    pooled, within = (gaps[gaps["figure"] == name].to_dict("records") for name in ("auc", "gauc"))
    words = {"better": "better", "worse": "worse", "cannot tell": "not clearly different"}
    found = [
        f"{auc['model']} is {words[auc['verdict']]} by AUC, but {words[gauc['verdict']]} at "
        + gap_text(gauc, "gauc")
        for auc, gauc in zip(pooled, within, strict=False)
        if {auc["verdict"], gauc["verdict"]} <= set(words) and not _agree(auc, gauc)
    ]
    if metric != "auc" or not found:
        return []
    base = next(line["model"] for line in pooled if line["verdict"] == "baseline")
    more = [f"and so for {len(found) - 3} more"] if found[3:] else []
    target = f"for {name}, " if (name := pooled[0]["target"]) else ""
    return [
        f"Warning: {target}GAUC, which compares only rows of the same user, disagrees with the "
        f"verdict. Against {base}, {'; '.join(found[:3] + more)}."
    ]


def _agree(pooled: Line, within: Line) -> bool:
    """GAUC also agrees where it keeps half of the difference, and only its interval is wider."""
    if pooled["verdict"] == within["verdict"]:
        return True
    return within["verdict"] == "cannot tell" and within["difference"] / pooled["difference"] >= 0.5


def cautions(contest: Contest) -> list[str]:
    """Warnings of too few clicks, and of each contender that is poorly calibrated."""
    rows, target = contest.rows, contest.target
    found = too_few(rows, "test", target)
    are_chances = not (contest.runs[0].metrics["sampled_negatives"] or contest.metric in OF_LISTS)
    for contender in contest.contenders if are_chances else []:
        if contender.test("logloss").notna().all():
            found += miscalibrated(rows, contender.scores, contender.name, target)
    return found
