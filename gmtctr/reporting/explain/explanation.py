"""What makes up a score and what a model attends to, for single rows and on average."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TEST, Dataset, Impressions
from gmtctr.data.new_rows import impressions_of
from gmtctr.data.row_columns import title_column
from gmtctr.data.schema import ITEM
from gmtctr.errors import InputError
from gmtctr.experiments.spans import moment
from gmtctr.inference.scorer import Scorer, Source
from gmtctr.io.cells import LIST_MARK
from gmtctr.io.finding import files_of
from gmtctr.live.snapshot import Snapshot
from gmtctr.live.store.location import Address
from gmtctr.models.graph.gmt import GMT
from gmtctr.reporting.explain.candidates import ExplainedRows
from gmtctr.reporting.explain.contributions import ContributionExplainer
from gmtctr.reporting.explain.drawing import explanation_page
from gmtctr.reporting.explain.field_attention import FieldExplainer
from gmtctr.reporting.explain.neighbours import NeighbourExplainer
from gmtctr.reporting.explain.parts import Parts
from gmtctr.reporting.explain.titles import Titles
from gmtctr.reporting.explain.wording import label_namer
from gmtctr.runs.fitted import FittedNetwork, score_rows
from gmtctr.storage import access_of, refuse_occupied, staged, write_json

FORMAT_VERSION = 1
CAVEAT = (
    "Attention shows salience, not cause: where the model looks, and not whether that raises or "
    "lowers the score, nor why anyone chose an item."
)
CONTRIBUTION_CAVEAT = (
    "The parts of a score show what the model relies on, not why anyone chose. Inputs that say "
    "the same thing share their credit."
)
_MOST_SHOWN, _MOST_AVERAGED = 100, 2000


def build_explanation(
    run: Path,
    source: Source | None,
    out: Path | None,
    shown: int,
    encoding: str | None,
    events: Address | None = None,
) -> dict[str, Any]:
    """Explains the rows of `source`, or else the run's test rows."""
    if not 0 <= shown <= _MOST_SHOWN:
        raise InputError(f"rows={shown}: from 0 to {_MOST_SHOWN} rows can be shown one by one.")
    if out is not None:
        refuse_occupied(out)
    with closing(Scorer(run, encoding=encoding, events=events)) as scorer:
        state = scorer.trained if source is None else scorer.snapshot()  # as `predict` sees it
    setup, dataset = scorer.setup, state.dataset
    model, loader = scorer.model_on(state)
    # The page shows whole masks, and GMT scores the same with them.
    if isinstance(model, FittedNetwork) and isinstance(model.network, GMT):
        loader = Loader(dataset, loader.view, replace(loader.reads, root_masks=False), setup.seed)
    if source is None:
        scorer.run.need_test_rows()
    table, rows, given, titled = (
        _test_rows(dataset, shown) if source is None else _input_rows(scorer, state, source, shown)
    )
    candidates, titles = (
        ExplainedRows(table, rows, loader.reads.page),
        Titles(scorer.run, dataset, titled),
    )
    parts = Parts(loader, isinstance(model, FittedNetwork) and setup.model.reads().page)
    contributions = ContributionExplainer(model, loader, parts)
    attention: NeighbourExplainer | FieldExplainer | None = None
    if isinstance(model, FittedNetwork) and loader.reads.neighbourhood:
        model.network.eval()
        attention = NeighbourExplainer(model, loader, parts, titles)
    elif (
        isinstance(model, FittedNetwork)
        and setup.model.architecture in FieldExplainer.ARCHITECTURES
    ):
        attention = FieldExplainer(model.network.eval(), loader)

    def explained(number: int, row: int, cells: dict[str, str]) -> dict[str, Any]:
        page = np.sort(candidates.page_of(row))
        (scores,) = score_rows(model, loader, table, page)[page == row]
        return {
            "row": number,
            "score": float(scores[0]),
            "scores": dict(zip(dataset.settings.target_names, scores.tolist(), strict=True)),
            "given": cells,
            "title": titles.of(ITEM, cells.get(dataset.settings.item or "", ""), table.as_of[row]),
            **(attention.row(candidates, row, cells) if attention else {}),
            "contributions": contributions.row(candidates, row, cells),
        }

    sample = candidates.sample(_MOST_AVERAGED)
    explanation = {
        "format_version": FORMAT_VERSION,
        "model": setup.model.name,
        "data": dataset.settings.name,
        "simulated": dataset.settings.simulate is not None,
        "sampled_negatives": not dataset.settings.labelled,
        "source": "test" if source is None else "input",
        "caveat": CAVEAT if attention else CONTRIBUTION_CAVEAT,
        "contribution_caveat": CONTRIBUTION_CAVEAT,
        "method": contributions.method,
        "targets": dataset.settings.target_names,
        "item_column": dataset.settings.item,
        "average": {
            "rows": len(sample),
            "of": len(rows),
            **(attention.average(candidates, sample) if attention else {}),
            "contributions": contributions.average(candidates),
        },
        "rows": [explained(k + 1, rows[k], cells) for k, cells in enumerate(given)],
    }
    _name_the_label(explanation, label_namer(dataset))
    if out is not None:
        with staged(out, scorer.run.access & access_of(*files_of(source))) as draft:
            draft.mkdir()
            write_json(draft / "explanation.json", explanation)
            (draft / "explanation.html").write_text(explanation_page(explanation), encoding="utf-8")
    return explanation


def _name_the_label(content: Any, reword: Callable[[str], str]) -> None:
    """Rewords each "label" of a part, a counter or a neighbour. "given" and "values" are data."""
    if isinstance(content, dict):
        if isinstance(content.get("label"), str):
            content["label"] = reword(content["label"])
        content = [inner for key, inner in content.items() if key not in ("given", "values")]
    for own in content if isinstance(content, list) else ():
        _name_the_label(own, reword)


class _Selection(NamedTuple):
    table: Impressions
    rows: np.ndarray
    given: list[dict[str, str]]  # the text of the rows that are shown
    titled: tuple[pa.Array, pa.Array] | None = None  # each row's item and title, if it has one


def _input_rows(scorer: Scorer, state: Snapshot, source: Source, shown: int) -> _Selection:
    data = scorer.dataset.settings
    with scorer.reading(source) as lines:
        if not len(table := lines.take(scorer.are_impressions(lines))):
            raise InputError(f"{table.label} has no rows to explain.")
        named = [*data.roots.values(), data.time, *data.context]
        first = table.take(np.arange(len(table))[:shown])
        texts = {name: first.text(name).to_pylist() for name in named if name and name in table}
        given = [
            {name: text[row].replace(LIST_MARK, "|") for name, text in texts.items()}
            for row in range(len(first))
        ]
        titled = None
        if data.item and (column := title_column(data, (c for c in data.keep if c in table))):
            titled = table.text(data.item), table.text(column)
        rows = scorer.paged(impressions_of(table, state.dataset, newest=state.newest), table)
        return _Selection(rows, np.arange(len(table)), given, titled)


def _test_rows(dataset: Dataset, shown: int) -> _Selection:
    data, log, rows = dataset.settings, dataset.log, dataset.log.rows_of(TEST)
    given = []
    for row in rows[:shown]:
        columns = {
            column: dataset.entities[role].ids[getattr(log, role)[row]].as_py()
            for role, column in data.roots.items()
        }
        if data.time and (time := moment(dataset, log.time[row])):
            columns[data.time] = time
        given.append(columns)
    return _Selection(log, rows, given)
