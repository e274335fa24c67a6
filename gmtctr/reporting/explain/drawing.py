"""An explanation as a page: where its nodes go, and how its matrices are painted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from gmtctr.data.schema import ITEM, USER
from gmtctr.reporting.explain.wording import MASK_RULES, words
from gmtctr.reporting.page import render
from gmtctr.reporting.text import typeset

_LINE = 21  # pixels from one neighbour to the next
_LABEL = 30  # characters of an ID and its title
_RARE = 0.05  # kinds of node with a lower count in a row are left off the page
_SHADES, _MOVERS, _PARTS = 12, 6, 10


def explanation_page(explanation: Mapping[str, Any]) -> str:
    return render(
        "explanation.html",
        **explanation,
        headline=_headline(explanation["average"]),
        rare=_RARE,
        salience=salience,
        layout=_layout,
        movers=_movers,
        strokes=_strokes,
        largest=largest,
        named=named,
        points=points,
        words=words,
        total=_total,
        mask_rules=MASK_RULES,
    )


def named(raw_id: str, title: str | None) -> str:
    return f"{raw_id} · {title}" if title else raw_id or "(anonymous)"


def points(change: float, form: str = "+") -> str:
    """A change in probability, in percentage points: with two decimals, or more if it is tiny."""
    size = abs(100 * change)
    return typeset(100 * change, f"{form}.{3 if size < 0.1 else 2}f") if size >= 5e-4 else "0"


def largest(
    parts: Sequence[Mapping[str, Any]], key: str, target: str
) -> tuple[list[Mapping[str, Any]], list[Mapping[str, Any]]]:
    """The parts that matter most to a target, and the rest."""
    ranked = sorted(parts, key=lambda part: -abs(part[key][target]) if part[key] else 0)
    shown = _PARTS if len(ranked) > _PARTS + 2 else len(ranked)
    return ranked[:shown], ranked[shown:]


def _total(parts: Sequence[Mapping[str, Any]], target: str) -> float:
    return sum(part["effect"][target] for part in parts)


def salience(weights: Mapping[str, Any]) -> list[float]:
    """Each field's mean share, over InterHAt's orders or over AutoInt's layers.

    Orders count alike: one with little weight of its own still feeds every order above it.
    """
    if "orders" in weights:
        return np.mean(weights["by_order"], axis=0).tolist()
    return np.mean(weights["by_layer"], axis=(0, 1)).tolist() if weights["by_layer"] else []


def _headline(average: Mapping[str, Any]) -> list[tuple[str, float]] | None:
    """Up to three names with well over an even share of attention. None without attention."""
    if "kinds" in average:  # node for node, or the most numerous kind would always lead
        even = 1 / sum(line["count"] for line in average["kinds"])
        shares = {
            line["label"]: float(np.mean([*line["attention"].values()])) / line["count"]
            for line in average["kinds"]
            if line["attention"] and line["count"] >= _RARE
        }
    elif "fields" not in average:
        return None
    else:
        even = 1 / len(average["fields"])
        shares = dict(zip(average["fields"], salience(average), strict=False))
    first = sorted(shares.items(), key=lambda entry: -entry[1])[:3]
    return [(name, share) for name, share in first if share > 1.25 * even] if first else None


def _movers(nodes: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    moving = [node for node in nodes if node["change_without"]]
    return sorted(moving, key=lambda node: -abs(node["change_without"]))[:_MOVERS]


def _layout(nodes: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each side is an arc around its root. x is in per cent, y in pixels."""
    sides = {
        side: [i for i, node in enumerate(nodes) if node["side"] == side and not node["root"]]
        for side in (USER, ITEM)
    }
    height = _LINE * max(*map(len, sides.values()), 5)
    most = max(abs(node["change_without"] or 0) for node in nodes) or 1
    places = []
    for i, node in enumerate(nodes):
        members, reach, y, radius = sides[node["side"]], 6.0, 0.5, 10.0
        if not node["root"]:
            y = (members.index(i) + 0.5) / len(members)
            reach = 14 + 14 * (1 - (2 * y - 1) ** 2) ** 0.5
            radius = 3.5 + 6 * (abs(node["change_without"]) / most) ** 0.5
        x = 50 - reach if node["side"] == USER else 50 + reach
        places.append({"x": round(x, 2), "y": round(y * height), "r": round(radius, 1)})
    longest = min(max(len(named(node["id"], node["title"])) for node in nodes), _LABEL)
    width = round((7 * longest + 20) / 0.22)  # at which the labels fit beside the arcs
    return {"width": width, "height": height, "label": _LABEL, "places": places}


def _strokes(matrix: Sequence[Sequence[float]]) -> dict[float, str]:
    """An SVG path for each opacity, through its cells. Each row is scaled to its own largest."""
    values = np.array(matrix)
    scaled = values / values.max(axis=1, keepdims=True).clip(min=1e-9)
    paths: dict[int, str] = defaultdict(str)
    for y, row in enumerate(np.ceil(scaled * _SHADES).astype(int).tolist()):
        x = 0
        for shade, cells in groupby(row):
            width = len(list(cells))
            paths[shade] += f"M{x} {y}h{width}"
            x += width
    return {round(shade / _SHADES, 2): path for shade, path in paths.items() if shade}
