"""Fits a run's blend to its validation requests, and judges its lists on others."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gmtctr.candidates.catalogue import Query
from gmtctr.candidates.proposal import Proposal, propose
from gmtctr.data.dataset import NOBODY, Impressions
from gmtctr.data.encoders import blank_column
from gmtctr.data.schema import USER
from gmtctr.inference.recommending.blend import Blend, Prior, fit_prior, fit_weights
from gmtctr.inference.recommending.lister import Lister, Wishes
from gmtctr.inference.recommending.requests import TOP, Request, fitting_requests, recall_and_ndcg
from gmtctr.progress import counted

log = logging.getLogger(__name__)

_FOR_PRIOR, _FOR_MODEL = 3000, 1000  # validation requests, at most
_STRANGERS = 10  # one request in so many
_FOLDS = 2
_WISHES = Wishes(TOP)


class _Asked(NamedTuple):
    request: Request
    row: Impressions
    query: Query
    proposal: Proposal
    answers: np.ndarray  # nodes; one that the run does not know is its NOBODY

    def figures(self, ranked: np.ndarray) -> tuple[float, float]:
        return recall_and_ndcg(np.isin(ranked, self.answers), len(self.answers))


def _asked(lister: Lister, requests: Sequence[Request], title: str) -> Iterator[_Asked]:
    """Proposes with no context, which may describe the clicked item. Items that the user has are
    no answers, and a request that has no other is left out.
    """
    catalogue, dataset = lister.catalogue, lister.loader.dataset
    blanks = {field.name: blank_column(field, 1) for field in dataset.context.fields}
    context, nobody = dataset.context.encode(blanks, 1), np.array([NOBODY], np.int32)
    for request in counted(requests, len(requests), title):
        user = dataset.entities[USER].find([request.user])
        row = Impressions(np.array([request.time]), user, nobody, context)
        query = lister.query(row, replace(_WISHES, exclude=request.known))
        answers = catalogue.nodes_of(request.answers)
        if len(answers := answers[~np.isin(answers, query.out)]):
            yield _Asked(request, row, query, propose(query), answers)


def fit_blend(lister: Lister) -> Blend:
    log.info("Weighing the sources and the model on validation rows. This is done once for a run.")
    requests = fitting_requests(lister.loader.dataset, _FOR_PRIOR)
    asked = list(_asked(lister, requests, "Proposing"))
    blank = propose(lister.catalogue.query(NOBODY, np.zeros(0, np.int64), 0, (), np.zeros(0, int)))
    # Some are asked again with no user, since the validation rows may have no new ones.
    strangers = [replace(request, user="", known=[]) for request in requests[::_STRANGERS]]
    every = [*asked, *_asked(lister, strangers, "Proposing")]

    def prior_without(fold: int | None) -> Prior:
        kept = (case for case in every if case.request.number % _FOLDS != fold)
        proposed = [(case, case.proposal, case.proposal.features) for case in kept]
        return fit_prior(*_with_answers(proposed), blank.start)

    # A prior would look too good on its own requests, and take the model's weight.
    priors = [prior_without(fold) for fold in range(_FOLDS)]
    popular = [
        np.mean([case.figures(case.proposal.most_popular(kind))[1] for case in asked] or 0)
        for kind in range(blank.sources.count("popular"))
    ]
    asked = asked[:: len(asked) // _FOR_MODEL + 1]
    lists = []
    for own in counted(asked, len(asked), "Scoring"):
        prior = priors[own.request.number % _FOLDS]
        lists.append((own, lister.shortlist(own.row, own.query, prior, TOP, own.proposal)))
    scored = _with_answers([(case, short.proposal, short.terms) for case, short in lists])
    weights = fit_weights(*scored, 2 + len(blank.start))
    blend = Blend(prior_without(None), weights, int(np.argmax(popular)))
    ndcg = [
        case.figures(one.proposal.node[one.ordered(blend, _WISHES)[0]])[1] for case, one in lists
    ]
    return replace(blend, valid_ndcg=float(np.mean(ndcg or 0)))


def _with_answers(
    found: Sequence[tuple[_Asked, Proposal, np.ndarray]],
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each request with an answer among its candidates: its array, and which those are."""
    both = [(values, np.isin(proposal.node, case.answers)) for case, proposal, values in found]
    return [values for values, hit in both if hit.any()], [hit for _, hit in both if hit.any()]


def judge(lister: Lister, blend: Blend, requests: Sequence[Request]) -> pd.DataFrame:
    """A line for each request, with its list, and the figures of that, of the same shortlist in the
    model's own order, and of the most popular items.
    """
    lines = []
    for case in _asked(lister, requests, "Judging"):
        short = lister.shortlist(case.row, case.query, blend.prior, TOP, case.proposal)
        nodes = short.proposal.node
        lists = {
            "": nodes[short.ordered(blend, _WISHES)[0]],
            "model_": nodes[np.argsort(-short.scores[:, 0], kind="stable")[:TOP]],
            "popular_": case.proposal.most_popular(blend.popular)[:TOP],
        }
        line: dict[str, Any] = {"request": case.request.number, "user": case.request.user}
        line["proposed_recall"] = np.isin(case.answers, nodes).mean()
        for name, ranked in lists.items():
            line[f"{name}recall"], line[f"{name}ndcg"] = case.figures(ranked)
            line[f"{name}items"] = ranked - lister.catalogue.first
        lines.append(line)
    return pd.DataFrame(lines)
