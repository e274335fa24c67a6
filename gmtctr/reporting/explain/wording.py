"""Plain words for columns, feature blocks and neighbours."""

import re
from collections.abc import Callable, Sequence

from gmtctr.data.dataset import EVENT, Dataset
from gmtctr.data.fields import Field
from gmtctr.data.schema import HISTORY, ITEM, USER
from gmtctr.graph.recipe import NEAREST
from gmtctr.io.names import type_suffix

MASK_RULES = {
    "induced": "a node reads those that it is linked to",
    "similarity": "a node reads those that are like it",
    "cross": "the user's side and the item's side read each other",
    "complete": "every node reads every other",
}
_ROW_BLOCKS = {
    "tally": "The {role}'s clicks so far",
    "window": "The {role}'s clicks lately and in similar cases",
    "trend": "How popular the item is now",
    "votes": "How people with similar taste took to the item",
    "affinity": "How the user took to similar items",
    "content": "How close the item's content is to what the user clicked",
    "walks": "The paths that lead from the user to the item",
    "spectral": "How close the user and the item lie in the whole graph",
    "moments": "At what moments the {role}'s clicks came",
    "page": "How the item compares with the others on its page",
}
_NODE_BLOCKS = {
    "sides": "Whether each neighbour is the user's or the item's",
    "roles": "How each neighbour is linked to the user and the item",
    "counters": "The clicks so far of the user, the item and their neighbours",
    "edges": "When and how the user and the item met their neighbours",
    "grades": "The outcomes when the user and the item met their neighbours",
    "context": "The context in which the user and the item met their neighbours",
    "standing": "How close the neighbours lie to the user and to the item",
    "paths": "How far the neighbours' clicks agree with the user's and the item's",
}


def words(name: str) -> str:
    """A column's name without its underscores, and without a type as in `year:token`."""
    return name.removesuffix(type_suffix(name)).replace("_", " ").strip() or name


def label_namer(dataset: Dataset) -> Callable[[str], str]:
    """Our wording calls a positive a click. This rewords it for a label of another name."""
    if "click" in (label := words(dataset.settings.target_names[0])).lower():
        return str
    if (threshold := dataset.settings.threshold) is not None:
        label += f" ≥ {threshold:g}"
    phrases = {"click rate": f"“{label}” rate", "clicks": f"positives of “{label}”"}
    phrases |= {"had clicked": "had chosen", "clicked item": "chosen item", "clicked": "chose"}
    phrases |= {"last click": "last choice", "click": "choose"}
    names = [field.name for field in (*dataset.fields, *dataset.outcomes.fields)]
    names += [relation.name for relation in dataset.relations]
    theirs = [re.escape(words(name)) for name in names if "click" in name.lower()]
    pattern = re.compile("|".join(["“.*?”", *theirs, rf"(?i:\b({'|'.join(phrases)})\b)"]))

    def reword(text: str) -> str:
        text = pattern.sub(lambda found: phrases[found[1].lower()] if found[1] else found[0], text)
        return text[:1].upper() + text[1:]

    return reword


def column_label(field: Field) -> str:
    if field.is_id:
        return "Who the user is" if field.owner == USER else "Which item it is"
    if field.owner == "context":
        return f"Context: {words(field.name)}"
    return f"The {field.owner}'s {words(field.name)}"


def row_block_label(dataset: Dataset, block: str, role: str) -> str:
    if block == "events":
        kinds = (words(relation.name.removeprefix(EVENT)) for relation in dataset.event_relations)
        return f"The {role}'s events of each kind: {', '.join(f'“{kind}”' for kind in kinds)}"
    known = _ROW_BLOCKS.get(block)
    return known.format(role=role) if known else f"The {role}'s history: {words(block)}"


def node_block_label(block: str) -> str:
    return _NODE_BLOCKS.get(block, f"The neighbours' {words(block)}")


def relation_words(dataset: Dataset, name: str) -> str:
    """The column that a relation comes from, or else the relation's own name."""
    return words(next((r.column for r in dataset.relations if r.name == name), None) or name)


def neighbour_label(dataset: Dataset, kind: str, side: str, ties: Sequence[tuple[str, str]]) -> str:
    """A neighbour of the node type `kind`. `ties` are its edges to the roots: (role, relation)."""
    noun = {USER: "A user", ITEM: "An item"}.get(kind, f"A value of {words(kind)}")
    if not ties:
        return f"{noun} that is reached through the {side}'s other neighbours"
    columns = {r.name: r.types[0] for r in dataset.relations if r.column}
    owned = [
        f"the {role}'s {relation_words(dataset, r)}" for role, r in ties if columns.get(r) == role
    ]
    clauses = [
        _clause(dataset, role, r, r in columns) for role, r in ties if columns.get(r) != role
    ]
    subject = " and ".join(owned) or noun
    return f"{subject[0].upper()}{subject[1:]} {' and '.join(clauses)}".strip()


def _clause(dataset: Dataset, role: str, relation: str, is_column: bool) -> str:
    if relation == NEAREST:
        return f"that is similar in content to the {role}"
    if relation == HISTORY:
        return "that the user had clicked before" if role == USER else "who had clicked the item"
    if is_column:
        return f"whose {relation_words(dataset, relation)} is the {role}"
    if any(relation == r.name for r in dataset.event_relations):
        event = f"the event “{words(relation.removeprefix(EVENT))}”"
        return f"on which the user had {event}" if role == USER else f"who had {event} on the item"
    verbs = {"click": "clicked", "non_click": "saw and did not click"}
    if relation not in dataset.settings.relations and (
        verb := verbs.get(relation.removeprefix("log."))
    ):
        return f"that the user {verb}" if role == USER else f"who {verb} the item"
    return f"that is linked to the {role} in “{words(relation)}”"
