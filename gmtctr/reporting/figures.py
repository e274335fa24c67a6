"""The figures that models are ranked by: what each is called, and which way is better."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gmtctr.errors import InputError, suggest


@dataclass(frozen=True)
class Figure:
    title: str
    sign: int = 1  # -1 where less is better
    ideal: float | None = None  # if given, models are compared by their distance from this
    form: str = ".4f"

    @property
    def heading(self) -> str:
        return self.title if self.title[:4] == "nDCG" else self.title[0].upper() + self.title[1:]

    @property
    def compared_title(self) -> str:
        """What a difference between two models is measured in."""
        ideal = self.ideal
        return self.title if ideal is None else f"distance of {self.title} from {ideal:g}"

    def compared(self, values: Any) -> Any:
        return values if self.ideal is None else abs(values - self.ideal)

    def merit(self, values: Any) -> float:
        """One number for a model's values over seeds. Higher is better, and a missing one last."""
        merit = self.sign * self.compared(values).mean()
        return -math.inf if math.isnan(merit) else merit


FIGURES = {
    "page_auc": Figure("page AUC"),
    "page_ndcg": Figure("nDCG"),
    "page_mrr": Figure("MRR"),
    "auc": Figure("AUC"),
    "logloss": Figure("log loss", sign=-1),
    "gauc": Figure("GAUC"),
    "calibration": Figure("calibration", sign=-1, ideal=1, form=".3f"),
    "calibration_error": Figure("calibration error", sign=-1),
    "ndcg": Figure("nDCG at 20"),
    "recall": Figure("recall at 20"),
    "coverage": Figure("coverage"),
    "proposed_recall": Figure("proposed recall"),
}
OF_LISTS = ("ndcg", "recall")  # from the whole catalogue. The last two above give no verdict
OF_ROWS = tuple(FIGURES)[:-4]
OF_PAGES = tuple(name for name in FIGURES if name.startswith("page_"))
OF_PROBABILITIES = ("logloss", "calibration", "calibration_error")  # Other scores have none.


def check_metric(metric: str | None, paged: bool = True, lists: bool = False) -> None:
    if metric is not None and metric not in (names := OF_ROWS + OF_LISTS * lists):
        raise InputError(f"metric: there is no figure '{metric}'. {suggest(metric, names)}")
    if metric in OF_PAGES and not paged:
        raise InputError(
            f"metric={metric} needs test pages with both labels, and there are none. "
            "Train with data.page=COLUMN, or leave metric= out."
        )


def has_pages(figures: Mapping[Any, Any]) -> bool:
    """Whether the figures, or a leaderboard's line, count any page with both labels."""
    return bool(figures.get("pages", 0) > 0)


def deciding(figures: Mapping[Any, Any], metric: str | None = None) -> str:
    """The figure that gives the verdict: the `metric` asked for, if these rows can have it."""
    if metric is None or metric in OF_PAGES:
        return (metric or "page_auc") if has_pages(figures) else "auc"
    return metric


def shown(line: Mapping[Any, Any]) -> list[str]:
    """The figures that a leaderboard prints, with the deciding one first."""
    usual = [*OF_PAGES, "auc", "logloss"] if has_pages(line) else ["auc", "logloss", "gauc"]
    if line["metric"] in OF_LISTS:
        return list(dict.fromkeys([line["metric"], *OF_LISTS, "coverage", "proposed_recall"]))
    return list(dict.fromkeys([line["metric"], *usual, "calibration"]))


def sliced_by(metric: str) -> str:
    """The figure of a report's slices. Runs store no GAUC for theirs."""
    return "auc" if metric == "gauc" else metric
