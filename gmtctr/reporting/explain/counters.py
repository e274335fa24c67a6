"""A label for each counter, and the way back from its scaled value to a unit that people know."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import EVENT
from gmtctr.data.schema import ITEM, USER
from gmtctr.features.block import Source
from gmtctr.features.counters import RowCounters
from gmtctr.features.page import relative_names
from gmtctr.features.path_kinds import path_kinds, side_steps, step_name
from gmtctr.features.rows.moments import PACE, STATES
from gmtctr.features.rows.spectral import STEPS
from gmtctr.features.rows.tally import LAST
from gmtctr.features.rows.trend import WINDOWS
from gmtctr.features.rows.window import DECAYS
from gmtctr.graph.store.signals import OUTCOME_VALUES, Signals
from gmtctr.graph.store.spectra import VIEWS
from gmtctr.reporting.explain.wording import column_label, relation_words, words
from gmtctr.reporting.text import typeset

Unit = Callable[[float], str]
_Entries = Iterator[tuple[str, str, Unit]]  # a column's name within its side, its label, its unit
_SECONDS = {"year": 31_557_600, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_VOTES = {
    "co_click": "Clicks on this item by people who clicked what this user clicked",
    "co_rate": "How people who clicked what this user clicked took to this item",
    "agreement": "How people who click and skip as this user does took to this item",
    "next_click": "People who clicked this item soon after this user's last clicked item",
    "near_rate": "How people took to this item around the time they clicked this user's last item",
    "last_rate": "How people who clicked this user's last item took to this item",
}


@dataclass(frozen=True)
class Counter:
    name: str  # as the model's inputs have it
    block: str
    role: str
    label: str
    unit: Unit


def counters_of(loader: Loader) -> list[Counter]:
    """The counters of a row, in the order in which the model is given them."""
    dataset, reads = loader.dataset, loader.reads
    found: list[Counter] = []
    if loader.view and reads.history:
        graph, signals = loader.view.graph, Signals(dataset)
        names = {block: RowCounters(dataset, graph, [block]).names for block in reads.blocks}
        for side, role in enumerate((USER, ITEM)):
            glossary = _Glossary(Source(dataset, graph, side), signals)
            for block in reads.blocks:
                of_role = (name for name in names[block] if name.startswith(f"{role}."))
                found += glossary.describe(block, of_role)
    if reads.page:
        numbers = [f for f in dataset.fields if f.kind == "numeric" and f.owner != USER]
        compared = [(f.name, column_label(f)) for f in numbers] + [(c.name, c.label) for c in found]
        worded: list[tuple[str, Unit]] = [
            *((f"{label}: rank on the page", _rank) for _, label in compared),
            *((f"{label}: gap to the page's highest", _index) for _, label in compared),
            ("Items on the page", lambda x: _amount(np.exp(2 * x))),
        ]
        relative = zip(relative_names([name for name, _ in compared]), worded, strict=True)
        found += [Counter(name, "page", ITEM, label, unit) for name, (label, unit) in relative]
    return found


def in_units(counters: Sequence[Counter], scaled: Sequence[float]) -> list[str]:
    """Each value as text. A mean over no impressions is left out: it is just the average."""
    texts = {counter.name: counter.unit(x) for counter, x in zip(counters, scaled, strict=True)}
    shown = []
    for counter in counters:
        pool, _, last = counter.name.rpartition(".")
        count = f"{counter.role if counter.block == 'tally' else pool}.count"
        is_mean = counter.block in ("tally", "window", "trend") and (
            last.isdigit() or last == "rate"
        )
        shown.append("no impressions" if is_mean and texts[count] == "0" else texts[counter.name])
    return shown


class _Glossary:
    """The built-in row blocks of one side. Each unit undoes the scaling of the block's kernel."""

    def __init__(self, source: Source, signals: Signals) -> None:
        self._source, self._signals = source, signals
        self._role, self._other = ((USER, ITEM), (ITEM, USER))[source.side]
        self._this = f"this {self._role}"
        self._shown = ("Items shown to this user", "Times this item was shown")[source.side]
        outcomes = source.dataset.outcomes
        fitted = list(zip(outcomes.fields, outcomes.fitted, strict=True))
        # In the order of `Signals`: the label, numeric outcomes, then common values of the others.
        self._measures: list[tuple[str, Unit]] = [("Click rate", _share)]
        for field, scale in fitted:
            if field.kind == "numeric":
                knots = scale["scaled"].to_numpy(), scale["value"].to_numpy()
                self._measures.append((f"Typical {words(field.name)}", partial(_typical, *knots)))
        self._measures += [
            (f"Share with {words(field.name)} “{value}”", _share)
            for field, known in fitted
            if field.kind == "categorical"
            for value in known["value"][:-1][:OUTCOME_VALUES].to_pylist()
        ]

    def describe(self, block: str, names: Iterator[str]) -> Iterator[Counter]:
        """A column that the glossary lacks is labelled by its own name, and has no unit."""
        blocks = {"tally": self._tally, "window": self._window, "trend": self._trend}
        blocks |= {"votes": self._votes, "affinity": self._affinity, "events": self._events}
        blocks |= {"content": self._content, "walks": self._walks, "spectral": self._spectral}
        blocks |= {"moments": self._moments}
        entries = blocks[block]() if block in blocks else ()
        known = {name: (label, unit) for name, label, unit in entries}
        for name in names:
            short = name.removeprefix(f"{self._role}.")
            plain = f"{words(short.replace('.', ': ', 1).replace('.', ' '))}, for {self._this}"
            label, unit = known.get(short, (plain[0].upper() + plain[1:], _number))
            yield Counter(name, block, self._role, label, unit)

    def _tally(self) -> _Entries:
        yield "count", f"{self._shown} so far", _count
        yield "idle", f"Time since {self._this}'s last impression", self._idle
        yield "tenure", f"Time since {self._this}'s first impression", self._tenure
        yield from self._means("mean", f"of {self._this} so far")
        for n in LAST:
            latest = f"last {n} impressions" if n > 1 else "last impression"
            yield from self._means(f"last{n}", f"in {self._this}'s {latest}")

    def _window(self) -> _Entries:
        source, this, other = self._source, self._this, self._other
        for k, place in enumerate(DECAYS):
            half_life = source.duration(place)
            fading = f"lately (weight halves every {_span(half_life)})" if half_life else "lately"
            yield from self._pool(f"decay{k}", fading)
        for name in source.context("categorical"):
            yield from self._pool(f"same.{name}", f"with the same {words(name)} as now")
        yield "pair.count", "Times this user was shown this item before", _count
        yield from self._means("pair", "when this user was shown this item before")
        peers = ("the items that this user saw", "the users who saw this item")[source.side]
        yield "peers.count", f"How many of {peers} are compared", _count
        yield from self._means("peers", f"elsewhere of {peers}")
        yield "residual.count", f"Typical number of impressions of {peers}", _count
        for s, (measure, _) in enumerate(self._measures):
            yield f"residual.{s}", f"{measure} of {this}, against that of {peers}", _index
        for relation, owner in source.graph.groupings:
            shared = relation_words(source.dataset, relation)
            if owner == source.side:
                group = f"of all {self._role}s with {this}'s {shared}"
                yield f"own.{relation}.count", f"Impressions {group}", _count
                yield from self._means(f"own.{relation}", group)
            else:
                yield from self._pool(
                    f"same.{relation}", f"among {other}s with this {other}'s {shared}"
                )

    def _trend(self) -> _Entries:
        for k, place in enumerate(WINDOWS):
            length = self._source.duration(place)
            when = f"in the last {_span(length)}" if length else "so far"
            yield f"trend{k}.count", f"{self._shown} {when}", lambda x: _count(x + 1)
            yield f"trend{k}.rate", f"Click rate of this item {when}", self._trend_rate
            yield f"trend{k}.share", f"This item's share of all clicks {when}", _trend_share

    def _votes(self) -> _Entries:
        for name, label in _VOTES.items():
            yield f"votes.{name}", label, _index

    def _affinity(self) -> _Entries:
        yield "affinity.rate.near", "How this user took to items as popular as this one", _index
        yield "affinity.rate.slope", "How this item's click rate suits this user's taste", _index
        for field in self._source.dataset.entities[ITEM].encoders.fields:
            alike = "the same" if field.kind == "categorical" else "similar"
            label = f"How this user took to items with {alike} {words(field.name)}"
            yield f"affinity.{field.name}", label, _index

    def _content(self) -> _Entries:
        for field in self._source.dataset.entities[ITEM].encoders.vector_fields:
            name, column = f"content.{field.name}", words(field.name)
            likeness = f"Likeness of this item's {column} to"
            yield f"{name}.clicked", f"{likeness} what this user clicked", _index
            yield f"{name}.skipped", f"{likeness} what this user skipped", _index
            yield f"{name}.nearest", f"{likeness} the closest item that this user clicked", _index
            yield f"{name}.lift", f"How this user took to items with similar {column}", _index
            yield (
                f"{name}.close_lift",
                f"How this user took to items with very similar {column}",
                _index,
            )

    def _walks(self) -> _Entries:
        dataset, graph = self._source.dataset, self._source.graph
        for kind in path_kinds(dataset, graph) if len(dataset.settings.roots) == 2 else ():
            names = [step_name(graph, step) for step in kind]
            name, steps = ">".join(names), " → ".join(relation_words(dataset, n) for n in names)
            yield f"walks.{name}.count", f"Paths from this user to this item: {steps}", _count
            yield f"walks.{name}.weight", f"Strength of the paths: {steps}", _index
        for side, role in enumerate((USER, ITEM)):
            for name in (step_name(graph, step) for step in side_steps(dataset, graph, side)):
                label = f"Edges of this {role} in “{relation_words(dataset, name)}”"
                yield f"walks.{role}.{name}", label, _count

    def _spectral(self) -> _Entries:
        for view, where in zip(VIEWS, ("by all clicks", "in the whole graph"), strict=True):
            close = f"How close this user and this item lie {where}"
            for column in (*STEPS, "product"):
                yield f"spectral.{view}.{column}", f"{close} ({column})", _index
            for role in (USER, ITEM):
                label = f"How clearly this {role} belongs to a group, {where}"
                yield f"spectral.{view}.{role}_length", label, _index

    def _moments(self) -> _Entries:
        ages = (
            f"Time since the {{}} {nth} impression" for nth in ("last", f"{PACE}th last", "first")
        )
        this, other = self._this, self._other
        for state, label in zip(STATES, (*ages, "Number of the {} impressions"), strict=True):
            name, what = f"moments.{state}", label.format(f"{other}'s")
            yield f"{name}.mean", f"{what}, at {this}'s latest clicks", _index
            yield f"{name}.last", f"{what}, at {this}'s last click", _index
            yield f"{name}.near", f"{what}: how like now it was at {this}'s clicks", _index

    def _events(self) -> _Entries:
        own = ("by this user", "on this item")[self._source.side]
        for relation in self._source.dataset.event_relations:
            kind = f"“{words(relation.name.removeprefix(EVENT))}”"
            for prefix, whose in (("", own), ("pair.", "by this user on this item")):
                name = prefix + relation.name
                yield f"{name}.count", f"Events {kind} {whose}", _count
                yield f"{name}.recency", f"Time since the last {kind} {whose}", self._recency

    def _pool(self, name: str, where: str) -> _Entries:
        yield f"{name}.count", f"{self._shown} {where}", _count
        yield from self._means(name, f"of {self._this} {where}")

    def _means(self, name: str, where: str) -> _Entries:
        for s, (measure, _) in enumerate(self._measures):
            yield f"{name}.{s}", f"{measure} {where}", partial(self._mean, s)

    def _mean(self, signal: int, standardised: float) -> str:
        centre, spread = self._signals.centre[signal], self._signals.spread[signal]
        return self._measures[signal][1](centre + spread * standardised)

    def _trend_rate(self, x: float) -> str:
        return self._mean(0, np.sinh(x) / 2)

    def _idle(self, x: float) -> str:
        return "never shown" if x > 0.45 else self._age(x / 2 + 1)

    def _tenure(self, x: float) -> str:
        return self._age(x / 2) if x else ""

    def _recency(self, x: float) -> str:
        return self._age((2.5 - x) / 2) if x else "never"

    def _age(self, scaled: float) -> str:
        """Undoes `scaled_age`, which stops at 1.2."""
        short, span = self._source.graph.history.scale
        if not short:
            return ""
        age = _span(short * np.expm1(scaled * np.log1p(span / short)))
        return f"over {age}" if scaled > 1.199 else age


def _span(microseconds: float) -> str:
    seconds = max(microseconds, 0) / 1e6
    unit = next((name for name, size in _SECONDS.items() if seconds >= 0.995 * size), "second")
    amount = seconds / _SECONDS[unit]
    text = f"{amount:.0f}" if amount >= 10 else f"{round(amount, 1):g}"
    return f"{text} {unit}{'s' * (text != '1')}"


def _amount(value: float) -> str:
    """Three significant digits, which is what survives the scaling of a large count."""
    return f"{float(f'{value:.3g}'):,.10g}"


def _count(scaled: float) -> str:
    return _amount(abs(round(float(np.expm1(2 * scaled)), 1)))


def _share(value: float) -> str:
    return f"{_amount(round(100 * min(max(value, 0), 1), 3))}%"


def _trend_share(x: float) -> str:
    return _share(np.exp(3 * (x - 2)))


def _typical(scaled: np.ndarray, values: np.ndarray, mean: float) -> str:
    return _amount(float(np.interp(mean, scaled, values)))


def _rank(x: float) -> str:
    return f"above {(x + 1) / 2:.0%} of the page"


def _index(x: float) -> str:
    """For a score with no unit, in which 0 is neutral."""
    return f"index {typeset(x, '+.2f')}" if round(x, 2) else "index 0"


def _number(x: float) -> str:
    return _amount(round(x, 4))
