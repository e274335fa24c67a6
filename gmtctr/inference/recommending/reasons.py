"""Why an item is in a list: its source, and the user's earlier items that led to it."""

import numpy as np

from gmtctr.candidates.catalogue import Catalogue
from gmtctr.candidates.filters import stated
from gmtctr.candidates.similar import similarity
from gmtctr.data.row_columns import title_column
from gmtctr.inference.recommending.lister import Shortlist

_EARLIER = 3  # items, at most


def reasons(short: Shortlist, best: np.ndarray) -> dict[str, list]:
    """The columns `source` and `because`, for these places of a shortlist."""
    query, proposal = short.query, short.proposal
    sources = [proposal.sources[kind] for kind in proposal.place[best].argmin(axis=1)]
    earlier, because = query.clicks.node, []
    for node, source in zip(proposal.node[best], sources, strict=True):
        asked = query.catalogue.query_like(node, query.time, (), node[None])
        likeness = similarity(asked, earlier, [source]) * (earlier != node)
        order = np.argsort(-likeness, kind="stable")[:_EARLIER]
        because.append(_titles(query.catalogue, earlier[order[likeness[order] > 0]], query.time))
    return {"source": sources, "because": because}


def _titles(catalogue: Catalogue, nodes: np.ndarray, time: int) -> list[str]:
    """The ID stands in for a missing title."""
    dataset, entities, items = catalogue.state.dataset, catalogue.items, nodes - catalogue.first
    fields = (
        field for field in entities.encoders.fields if field.is_text or field.kind == "categorical"
    )
    column = title_column(dataset.settings, [field.name for field in fields if not field.is_id])
    titles = [""] * len(items)
    if column and column in entities.texts:
        titles = [entities.text(item, time)[column] for item in items]
    elif column:
        rows = entities.rows_at(items, np.full(len(items), time))
        values, row, target = stated(catalogue.state, column)
        named = dict(zip(row[(at := np.isin(row, rows))], values.ids_of(target[at]), strict=True))
        titles = [named.get(at_row, "") for at_row in rows]
    return [title or item for title, item in zip(titles, entities.ids_of(items), strict=True)]
