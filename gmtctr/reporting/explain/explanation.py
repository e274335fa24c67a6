"""What a model attends to, for single rows and on average, as JSON and as a page."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from gmtctr.data.dataset import TEST, Dataset, Impressions
from gmtctr.data.new_rows import impressions_of
from gmtctr.errors import InputError
from gmtctr.experiments.spans import moment
from gmtctr.inference.scorer import Scorer, Source
from gmtctr.io.cells import LIST_MARK
from gmtctr.live.snapshot import Snapshot
from gmtctr.reporting.explain.drawing import explanation_page
from gmtctr.reporting.explain.field_attention import FieldExplainer
from gmtctr.reporting.explain.neighbours import NeighbourExplainer
from gmtctr.runs.fitted import FittedNetwork, score_rows
from gmtctr.storage import refuse_occupied, staged, write_json

FORMAT_VERSION = 1
CAVEAT = (
    "Attention shows salience, not cause: where the model looks, and not whether that raises or "
    "lowers the score, nor why anyone clicked."
)
_MOST_SHOWN, _MOST_AVERAGED = 100, 2000


def build_explanation(
    run: Path, source: Source | None, out: Path | None, shown: int, encoding: str | None
) -> dict[str, Any]:
    """Of the rows of `source`, or else of the run's test rows."""
    if not 0 <= shown <= _MOST_SHOWN:
        raise InputError(f"rows={shown}: from 0 to {_MOST_SHOWN} rows can be shown one by one.")
    if out is not None:
        refuse_occupied(out)
    with closing(Scorer(run, encoding=encoding)) as scorer:
        state = scorer.trained if source is None else scorer.snapshot()  # as `predict` sees it
    setup, dataset = scorer.setup, state.dataset
    model, loader = scorer.model_on(state)
    on_graph = setup.reads().neighbourhood
    if loader.reads.page:
        raise InputError(
            f"{run} scores each row beside the others of its page, which an explanation cannot "
            "show. Explain a run of the same model without pages, such as model=gmt."
        )
    if not isinstance(model, FittedNetwork) or not (
        on_graph or setup.model.architecture in FieldExplainer.ARCHITECTURES
    ):
        raise InputError(
            f"{run} is a run of {setup.model.name}, which has no explanation. "
            "Choose a run of gmt, another graph model, interhat or autoint."
        )
    network = model.network.eval()
    explainer = NeighbourExplainer(model, loader) if on_graph else FieldExplainer(network, loader)

    if source is None:
        scorer.run.need_test_rows()
    table, rows, given = (
        _test_rows(dataset, shown) if source is None else _input_rows(scorer, state, source, shown)
    )
    sample = rows
    if len(rows) > _MOST_AVERAGED:
        sample = np.random.default_rng(0).choice(rows, _MOST_AVERAGED, replace=False)
    scores = score_rows(model, loader, table, rows[:shown])[:, 0].tolist()
    explanation = {
        "format_version": FORMAT_VERSION,
        "model": setup.model.name,
        "data": dataset.settings.name,
        "simulated": dataset.settings.simulate is not None,
        "sampled_negatives": not dataset.settings.labelled,
        "source": "test" if source is None else "input",
        "caveat": CAVEAT,
        "average": {"rows": len(sample), "of": len(rows), **explainer.average(table, sample)},
        "rows": [
            {"row": number, "score": score, "given": own, **explainer.row(table, row, own)}
            for number, (row, score, own) in enumerate(zip(rows, scores, given, strict=False), 1)
        ],
    }
    if out is not None:
        with staged(out) as draft:
            draft.mkdir()
            write_json(draft / "explanation.json", explanation)
            (draft / "explanation.html").write_text(explanation_page(explanation), encoding="utf-8")
    return explanation


_Selection = tuple[Impressions, np.ndarray, list[dict[str, str]]]  # and the text of the first few


def _input_rows(scorer: Scorer, state: Snapshot, source: Source, shown: int) -> _Selection:
    data = scorer.dataset.settings
    with scorer.reading(source) as lines:
        if not len(table := lines.take(scorer.are_impressions(lines))):
            raise InputError(f"{table.label} has no rows to explain.")
        named = [*data.roots.values(), data.time, *data.context]
        first = table.take(np.arange(len(table))[:shown])
        texts = {name: first.text(name).to_pylist() for name in named if name and name in table}
        given = [
            {name: own[row].replace(LIST_MARK, "|") for name, own in texts.items()}
            for row in range(len(first))
        ]
        rows = impressions_of(table, state.dataset, newest=state.newest)
        return rows, np.arange(len(table)), given


def _test_rows(dataset: Dataset, shown: int) -> _Selection:
    data, log, rows = dataset.settings, dataset.log, dataset.log.rows_of(TEST)
    given = []
    for row in rows[:shown]:
        own = {
            column: dataset.entities[role].ids[getattr(log, role)[row]].as_py()
            for role, column in data.roots.items()
        }
        if data.time and (time := moment(dataset, log.time[row])):
            own[data.time] = time
        given.append(own)
    return log, rows, given
