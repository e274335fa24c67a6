"""Drafts the description of side tables: whose features each holds, or what it relates."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from gmtctr.data.building.side_tables import find_column
from gmtctr.data.codecs.times import fit_times
from gmtctr.data.lookup import positions_in
from gmtctr.data.schema import ITEM, TRIPLE_COLUMNS, USER, DataSettings, EntityTable
from gmtctr.errors import InputError
from gmtctr.inspection import roles
from gmtctr.inspection.content import without_vectors
from gmtctr.inspection.draft import GuessedConfig
from gmtctr.inspection.log_columns import AS_TEXT, read_whole, usable_columns
from gmtctr.io.cells import is_in
from gmtctr.io.names import plain_name, tells_expiry, words
from gmtctr.io.reader import Reader
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table

_HISTORY = "history histories past earlier previous prior"


def profile_tables(reader: Reader, draft: GuessedConfig, log: Table, others: Sequence[str]) -> None:
    """Completes `users` and `items`, and finds a place for each of the `others`."""
    for role, column in draft.settings().roots.items():
        if given := draft.values.get(f"{role}s"):
            settings = EntityTable.parse(given, f"data.{role}s")
            wanted = [settings.key] if settings.key else []
            table = read_whole(reader, settings, wanted, f"{role}s.")
            key = settings.key or _namesake(table, column) or _best_cover(table, log, column)
            draft.values[f"{role}s"] = _entities(table, draft, role, key, given)
    for path in others:
        try:
            table = read_whole(reader, FileSettings(path=path), [], "relations.NAME.")
            _place(table, path, draft, log)
        except InputError as error:
            headless = {"path": path, "columns": list(TRIPLE_COLUMNS)}
            with suppress(InputError):
                table = read_whole(reader, FileSettings.parse(headless), [], "")
                if not draft.values.get("triples") and _joins_items(table, log, draft.settings()):
                    draft.guess("triples", headless, "Guessed from its values: a knowledge graph.")
                    continue
            draft.questions.append(f"What is {Path(path).name}? It is left out. {error}")


def guess_items_in_log(log: Table, draft: GuessedConfig) -> None:
    """Context that has one value for each item describes the item, so no request need carry it."""
    data = draft.settings()
    if not data.item or "items" in draft.values or data.split.valid:
        return
    plain = (column for column in data.context if data.declared_kind(column) != "vector")
    if of_items := [column for column in plain if roles.describes(log, column, data.item)]:
        file = {key: draft.values[key] for key in FileSettings.model_fields if key in draft.values}
        draft.guess(
            "items", file | {"features": of_items}, "Guessed: each item has one value of these."
        )
        draft.values["context"] = [column for column in data.context if column not in of_items]


def _namesake(table: Table, column: str) -> str | None:
    return next((c for c in table.columns if plain_name(c) == plain_name(column)), None)


def _cover(table: Table, column: str, log: Table, logged: str) -> float:
    """The share of the log's IDs that `column` has."""
    return float((positions_in(pc.unique(log.text(logged)), table.text(column)) >= 0).mean())


def _best_cover(table: Table, log: Table, logged: str) -> str:
    return max(
        without_vectors(table).columns, key=lambda column: _cover(table, column, log, logged)
    )


def _holds_triples(table: Table) -> bool:
    return all(find_column(table, names) for names in TRIPLE_COLUMNS.values())


def _joins_items(table: Table, log: Table, data: DataSettings) -> bool:
    """Whether each line has an item of the log, one of a few kinds of relation, and its far end."""
    if len(table.columns) != 3 or len(data.roots) != 2 or roles.time_columns(table):
        return False
    heads, kinds, tails = (roles.distinct(table, column) for column in table.columns)
    return kinds < min(heads, tails) <= heads < len(table) and (
        _cover(table, table.columns[0], log, data.roots[ITEM]) > 0.5
    )


def _place(table: Table, path: str, draft: GuessedConfig, log: Table) -> None:
    data, stem = draft.settings(), Path(path).name.split(".")[0]
    table = table.take(table.first_of_duplicates())
    if _holds_triples(table) and len(data.roots) == 2 and not data.triples:
        draft.guess("triples", path, "Guessed from its columns: a knowledge graph.")
        return
    if not data.triples and _joins_items(table, log, data):
        named: dict[str, Any] = {"path": path}
        named |= zip(TRIPLE_COLUMNS, table.columns, strict=True)
        if is_in(log.text(data.roots[ITEM]), table.columns[:1]).any():  # no header, but a triple
            named = {"path": path, "columns": list(TRIPLE_COLUMNS)}
        draft.guess("triples", named, "Guessed from its values: a knowledge graph.")
        return
    is_history = roles.mentions(stem, _HISTORY)
    keys = {}  # column: the root whose IDs it holds
    for role, logged in data.roots.items():
        about = roles.mentions(stem.rstrip("s"), roles.ROOTS[role])
        names = [logged, *[role, f"{role}_id"] * is_history, *["id"] * about]
        if column := next(filter(None, (_namesake(table, name) for name in names)), None):
            keys[column] = role
    times = roles.time_columns(without_vectors(table), data.time_format)
    rest = [column for column in table.columns if column not in times]
    ids = [*keys, *(column for column in rest if roles.is_id(column) and column not in keys)]
    single = [column for column in ids if roles.distinct(table, column) == len(table)]
    if not ids:
        raise InputError("It has no column of IDs.")
    if len(keys) == 2 and (len(rest) == 2 or set(single).isdisjoint(keys)):
        if is_history and not data.history:
            draft.guess("history", path, "Guessed from its name: clicks from before the log.")
            return
        raise InputError(
            "It pairs users with items, so it may give the label away. If its times are exact, "
            "or it predates the log, add it as history if they are clicks, or else under relations."
        )
    dated = any(len(ids) == 1 or roles.mentions(column, roles.VALIDITY) for column in times)
    key = next(iter(single), ids[0])
    if not dated and (len(ids) == len(rest) == 2 or (not single and 2 in (len(ids), len(rest)))):
        ends = ids if len(ids) == 2 else rest
        relation: dict[str, Any] = {"path": path, "between": ends}
        if keys.get(ends[0]) == USER and roles.mentions(ends[1], "friend follower followee user"):
            relation["types"] = [USER, USER]
        if times:
            relation["time"] = times[0]
        if times and not data.timed:
            raise InputError("It has times, and the log has none.")
        draft.values.setdefault("relations", {})[plain_name(stem)] = relation
    elif key in keys:
        if draft.values.get(f"{keys[key]}s"):
            raise InputError(f"There is a table of {keys[key]}s already: join the two.")
        draft.values[f"{keys[key]}s"] = _entities(table, draft, keys[key], key, path)
    else:
        name = "_".join(word for word in words(key) if word != "id") or plain_name(stem)
        described = _entities(table, draft, name, key, path)
        draft.values.setdefault("entities", {})[name] = described


def _entities(
    table: Table, draft: GuessedConfig, name: str, key: str, given: str | dict[str, Any]
) -> dict[str, Any]:
    data = draft.settings()
    found: dict[str, Any] = {"path": given} if isinstance(given, str) else dict(given)
    section = f"{name}s" if name in data.roots else "entities"
    if plain_name(key) != plain_name(data.roots.get(name, "")):
        found["key"] = key
    times = roles.time_columns(without_vectors(table), data.time_format)
    if data.timed and not {"created", "valid_from"} & set(found):
        found |= _time_column(table, key, times, data)
    if "features" not in found:
        special = {plain_name(c) for c in (key, found.get("created"), found.get("valid_from")) if c}
        columns = [column for column in table.columns if plain_name(column) not in special]
        features, reasons = usable_columns(table, columns, dict.fromkeys(times, "as times"), draft)
        texts = [column for column, reason in reasons.items() if reason == AS_TEXT]
        texts = [column for column in texts if column not in (*data.context, *data.outcomes)]
        reasons = {column: reason for column, reason in reasons.items() if column not in texts}
        for column in (features := [*features, *texts]):
            tally = "valid_from" not in found and roles.mentions(column, roles.TALLIES)
            if (tally or data.secret_in(column)) and not data.is_known(column):
                reasons[column] = "as they may count the log's own clicks"
            if "valid_from" in found and tells_expiry(column):
                reasons[column] = "as written by later versions"
        found["features"] = [column for column in features if column not in reasons]
        if texts := [column for column in texts if column not in reasons]:
            draft.values["text"] = [*data.text, *texts]
            draft.comment("text", f"Guessed to be free text: {', '.join(texts)}.")
        draft.left_out(section, reasons)
    return found


def _time_column(
    table: Table, key: str, times: Sequence[str], data: DataSettings
) -> dict[str, str]:
    times = [column for column in times if not tells_expiry(column)]
    created = [column for column in times if roles.mentions(column, roles.CREATION)]
    dated = [column for column in times if roles.mentions(column, roles.VALIDITY)]
    if roles.distinct(table, key) < (rows := table.first_of_duplicates().sum()):
        dated += [column for column in times if column not in created]
        # Of the times that tell an ID's rows apart, the latest is when they were written.
        latest = {}
        for column in times:
            with suppress(InputError):
                time = fit_times(table, column, data.time_format, zone=data.zone)[1]
                if len(pd.DataFrame({0: table.text(key), 1: time}).drop_duplicates()) == rows:
                    latest[column] = time.mean()
        dated = sorted(latest, key=lambda column: -latest[column]) or dated
    return {"valid_from": dated[0]} if dated else {"created": created[0]} if created else {}
