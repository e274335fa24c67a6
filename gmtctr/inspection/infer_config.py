"""From raw files to a commented description that is known to load."""

import glob
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from gmtctr.data.building.dataset import build_dataset
from gmtctr.data.building.examples import read_log
from gmtctr.data.content.text_model import TextModel
from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import Field
from gmtctr.data.frames import store_frames
from gmtctr.data.schema import KIND_KEYS, DataSettings
from gmtctr.errors import InputError
from gmtctr.inspection import roles
from gmtctr.inspection.audit import early_label
from gmtctr.inspection.draft import GuessedConfig
from gmtctr.inspection.leaks import strengths
from gmtctr.inspection.log_columns import profile_log
from gmtctr.inspection.side_tables import guess_items_in_log, profile_tables
from gmtctr.io.finding import find_files
from gmtctr.io.names import plain_name, type_suffix
from gmtctr.io.reader import Reader, open_reader
from gmtctr.simulation.files import simulated_files
from gmtctr.storage import refuse_occupied
from gmtctr.storage.mirror import shown
from gmtctr.storage.objects import located, url_of

_STRONG = 0.8  # the AUC of a column that the audit lets pass, but that is worth a question
_OUTCOMES = 3  # each one widens every counter


def infer_config(given: Mapping[str, Any], out: Path) -> tuple[DataSettings, str]:
    """Settings that complete the `given` ones, and their text for the config file `out`."""
    if out.suffix.lower() not in (".yaml", ".yml") or out.is_dir():
        raise InputError(f"out={out} must name a file that ends in .yaml.")
    refuse_occupied(out)
    draft = GuessedConfig(deepcopy(dict(given)))
    tables = draft.values.pop("tables", None) or []
    tables = [tables] if isinstance(tables, str | Path) else tables
    # Checks the settings that were given, before any file is read.
    stand_ins: dict[str, Any] = {"label": "?"}
    if any(map(draft.values.get, ("event", "impression", "positive"))):
        stand_ins = {"event": "?", "impression": ["?i"], "positive": ["?p"]}
    stand_ins |= {"user": "?u", "item": "?i", "time": "?", "text": ["?t"]}
    data = DataSettings.parse(stand_ins | draft.values, "data")
    root, home = Path(draft.values.pop("root", None) or ".").expanduser(), out.absolute().parent
    if data.simulate:
        root = home = simulated_files(data.simulate, data.seed).absolute()
    _move_paths(draft.values, lambda path: located(path, root))
    if data.text_model and (model := TextModel.folder_of(data.text_model, str(root))):
        draft.values["text_model"] = str(model)  # the config may be read from any folder
    with open_reader(data.derive, data.encoding) as reader:
        text_model = draft.values.pop("text_model", None)  # until a column of text is found
        log = profile_log(reader, draft)
        profile_tables(reader, draft, log, _side_files(tables, root, draft.settings()))
        if "context" not in given:
            guess_items_in_log(log, draft)
        if text_model and draft.values.get("text"):
            draft.values["text_model"] = text_model
        elif text_model:
            draft.questions.append("Which column has text? Add text: [COLUMN] and text_model.")
        _weigh_columns(reader, draft, given)
    _ask(draft)

    stored = store_frames([draft.settings()])
    _move_paths(draft.values, lambda path: stored.get(path, path))
    _move_paths(
        draft.values, lambda p: str(Path(p).relative_to(home)) if home in Path(p).parents else p
    )
    return draft.settings(name=draft.values.get("name", out.stem), root=str(home)), draft.to_yaml()


def _move_paths(values: dict[str, Any], move: Callable[[str], str]) -> None:
    places = [(values, key) for key in ("path", "users", "items", "triples", "history")]
    places += [(values.get("split") or {}, part) for part in ("valid", "test")]
    for section in (values.get("entities") or {}, values.get("relations") or {}):
        places += [(section, name) for name in section]
    for holder, key in places:
        if isinstance(holder.get(key), dict):
            holder, key = holder[key], "path"
        if holder.get(key):
            holder[key] = move(holder[key])


def _side_files(patterns: Sequence[str], root: Path, data: DataSettings) -> list[str]:
    """The files that match the `patterns`, but for those that a setting names already."""
    paths = [*data.log_paths, *data.side_paths]
    placed = {file.resolve() for path in paths for file in find_files(path)}
    found: list[str] = []
    for pattern in (str(Path(pattern).expanduser()) for pattern in patterns):
        files = find_files(pattern, str(root))
        if url_of(address := located(pattern, root)):
            found += map(shown, files) if glob.escape(address) != address else [address]
            continue
        matches = [pattern] if (root / pattern).exists() else glob.glob(pattern, root_dir=root)  # noqa: PTH207
        found += [str((root / match).absolute()) for match in sorted(matches)]
    return [p for p in dict.fromkeys(found) if find_files(p)[0].resolve() not in placed]


def _weigh_columns(reader: Reader, draft: GuessedConfig, given: Mapping[str, Any]) -> None:
    """Takes the guessed columns that give the label away out of their own row's sight."""
    values, data = draft.values, draft.settings()
    guessed = [] if "outcomes" in given else [c for c in data.outcomes if c != data.label]
    settled = [column for column in data.outcomes if column not in guessed]
    _forget_unread_kinds(draft)
    trial = draft.settings(context=[*data.context, *guessed], outcomes=settled)
    dataset = build_dataset(reader, trial, raw := read_log(reader, trial))[0]
    # The second lines of clicks are no impressions, and may lack their context.
    if trial.timed and (mend := early_label(dataset, raw.table)) and mend.data.event:
        dataset = build_dataset(reader, mend.data)[0]
    measured = sorted(strengths(dataset), key=lambda s: (not s.leak, -s.auc))
    after = []
    for strength in measured:
        name, owner, leak = strength.field.name, strength.field.owner, strength.leak
        if owner == "context" and (name in guessed or (leak and "context" not in given)):
            if name not in guessed:
                values["context"].remove(name)
            if leak and (strength.is_total or strength.field.kind == "vector"):
                values["outcomes"] = [c for c in values.get("outcomes", ()) if c != name]
                draft.comment("context", f"Left out {name}: it {leak}.")
                continue
            after.append(name)
            if leak:
                draft.comment("outcomes", f"Not context: {name} {leak}.")
        elif owner == "context" and strength.auc >= _STRONG and "context" not in given:
            draft.questions.append(
                f"Is {name} known before the label? Alone it has an AUC of {strength.auc:.2f}. If "
                "it is written later, move it from context to outcomes."
            )
        elif owner in data.roots and leak and not _lists_features(given, owner):
            values[f"{owner}s"]["features"].remove(name)
            draft.comment(f"{owner}s", f"Left out {name}: it {leak}.")
    if after and "outcomes" not in given:
        values["outcomes"] = settled + after[:_OUTCOMES]
        draft.left_out("outcomes", dict.fromkeys(after[_OUTCOMES:], "as weaker outcomes"))
    _forget_unread_kinds(draft)
    _state_kinds(draft, _fields(dataset))


def _lists_features(given: Mapping[str, Any], role: str) -> bool:
    return isinstance(table := given.get(f"{role}s"), dict) and "features" in table


def _fields(dataset: Dataset) -> list[Field]:
    owners = [dataset.context, *(entities.encoders for entities in dataset.entities.values())]
    return [field for owner in owners for field in owner.fields]


def _state_kinds(draft: GuessedConfig, fields: Sequence[Field]) -> None:
    data = draft.settings()
    read = _features(data)
    others = {field.name for field in fields if field.kind != "numeric"}
    numeric = [f.name for f in fields if f.name in read and f.name not in others]
    numeric = [name for name in numeric if not data.declared_kind(name)]
    comment = "Guessed to be quantities. Move any that are codes to categorical."
    codes = [name for name in dict.fromkeys(numeric) if roles.mentions(name, roles.CODES)]
    codes = [name for name in codes if not type_suffix(name)]
    draft.guess("numeric", [name for name in dict.fromkeys(numeric) if name not in codes], comment)
    draft.guess("categorical", codes, "Guessed from their names: numbers that are codes.")
    vectors = (f.name for f in fields if f.kind == "vector" and f.name in read)
    draft.name_vectors(name for name in vectors if not data.declared_kind(name))


def _features(data: DataSettings) -> set[str]:
    return {*data.context, *(c for table in data.tables.values() for c in table.features or ())}


def _forget_unread_kinds(draft: GuessedConfig) -> None:
    """Training refuses a kind for a column that it does not read. A misspelt name is left to it."""
    data = draft.settings()
    if any(table.features is None for table in data.tables.values()):
        return
    unread = draft.seen - set(map(plain_name, (*_features(data), *data.outcome_columns)))
    kept = data.without_kinds(unread).model_dump(mode="json")
    for key in draft.values.keys() & {*KIND_KEYS, "text_model"}:
        draft.values[key] = kept[key]
        if not kept[key]:
            del draft.values[key]


def _ask(draft: GuessedConfig) -> None:
    data = draft.settings()
    if data.timed and not (data.label_time or data.event):
        draft.questions.append(
            "How soon do clicks reach the scorer? Training assumes within a second. If it takes "
            "an hour, add delay=1h to gmtctr train."
        )
