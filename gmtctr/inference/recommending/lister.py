"""One request's list, from one state of the graph."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from gmtctr.batches.loader import Loader
from gmtctr.candidates.catalogue import Catalogue, Query
from gmtctr.candidates.filters import Filter, numbers_of
from gmtctr.candidates.proposal import Proposal, propose
from gmtctr.data.dataset import Impressions
from gmtctr.inference.recommending.blend import Blend, Prior, terms
from gmtctr.io.chunks import numbered
from gmtctr.runs.fitted import FittedModel, score_rows

SHORTLIST = 100  # candidates that the model scores, or one and a half times `top` if that is more


@dataclass(frozen=True)
class Wishes:
    """What a request asks of its list."""

    top: int = 10
    seen: bool = False
    exclude: list[str] = field(default_factory=list)  # raw IDs
    where: Filter = ()
    weights: np.ndarray | None = None  # of each target
    value: str | None = None  # a numeric column of the item table
    explain: bool = False


@dataclass(frozen=True)
class Shortlist:
    query: Query
    proposal: Proposal
    prior: np.ndarray
    scores: np.ndarray  # (candidates, targets)

    @property
    def terms(self) -> np.ndarray:
        return terms(self.prior, self.scores[:, 0], self.proposal.features)

    def ordered(self, blend: Blend, wishes: Wishes) -> tuple[np.ndarray, np.ndarray]:
        """The places of the best candidates, and their utilities.

        A utility is the chance that this candidate is the one to be clicked next, times what such a
        click is worth by the `weights` and the `value`.
        """
        utility = softmax(self.terms @ blend.weights) if len(self.prior) else self.prior
        if wishes.weights is not None:
            utility = utility * (self.scores @ wishes.weights) / self.scores[:, 0].clip(1e-300)
        if wishes.value is not None:
            catalogue, time = self.query.catalogue, self.query.time
            items = self.proposal.node - catalogue.first
            values = numbers_of(catalogue.state, wishes.value, items, time)
            utility = utility * np.nan_to_num(values, posinf=0, neginf=0)
        best = np.argsort(-utility, kind="stable")[: wishes.top]
        return best, utility[best]


class Lister:
    """Not for several threads at once."""

    def __init__(self, model: FittedModel, loader: Loader, catalogue: Catalogue) -> None:
        self.model, self.loader, self.catalogue = model, loader, catalogue

    def query(self, request: Impressions, wishes: Wishes) -> Query:
        """`request` is one row, whose item is ignored."""
        catalogue = self.catalogue
        user, time = int(request.user[0]), int(request.time[0])
        clicks = catalogue.clicks_of(user, time)
        out = np.r_[catalogue.nodes_of(wishes.exclude), clicks[: 0 if wishes.seen else None]]
        return catalogue.query(user, clicks, time, wishes.where, out)

    def shortlist(
        self,
        request: Impressions,
        query: Query,
        prior: Prior,
        top: int,
        proposal: Proposal | None = None,
    ) -> Shortlist:
        size = max(SHORTLIST, top * 3 // 2)
        proposal = proposal or propose(query, size)
        priors = prior(proposal.features)
        kept = np.argsort(-priors, kind="stable")[:size]
        proposal, first = proposal.take(kept), np.zeros(len(kept), np.int64)
        item = (proposal.node - self.catalogue.first).astype(np.int32)
        rows = replace(request.take(first), item=item, page=first)
        scores = score_rows(self.model, self.loader, rows, numbered(len(rows)))
        return Shortlist(query, proposal, priors[kept], scores)
