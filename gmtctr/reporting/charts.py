"""Where the marks of a chart go, in per cent of its frame, so that it fits any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False

    def at(self, value: float) -> float:
        low, high, value = (math.log(v) if self.log else v for v in (self.low, self.high, value))
        return round(100 * (value - low) / (high - low), 2)


def linear_axis(title: str, values: Sequence[float], form: str = "", most: int = 6) -> Axis:
    """An axis that covers `values`, with ticks at round numbers and at most `most` steps."""
    low, high = min(values), max(values)
    margin = (high - low) * 0.06 if high - low > 1e-6 else 0.01
    low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(k * power for k in (1, 2, 5, 10) if (high - low) / (k * power) <= most)
    digits = max(0, -math.floor(math.log10(step) + 1e-9))
    marks = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    ticks = {mark: f"{mark:{form}.{digits}f}".replace("-", "−") if mark else "0" for mark in marks}
    return Axis(title, low, high, ticks)


def log_axis(title: str, values: Sequence[float], spell: Callable[[float], str]) -> Axis:
    low, high = min(values) / 1.7, max(values) * 1.7
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    steps = (1, 2, 5) if high / low < 100 else (1,)
    marks = [k * 10.0**power for power in powers for k in steps if low <= k * 10.0**power <= high]
    return Axis(title, low, high, {mark: spell(mark) for mark in marks}, log=True)


def ordinal_axis(title: str, names: Sequence[str]) -> Axis:
    """An axis on which the values 0, 1, 2, ... are labelled with `names`."""
    every = math.ceil(len(names) / 8)
    ticks = {float(k): name for k, name in enumerate(names) if k % every == 0}
    return Axis(title, -0.4, len(names) - 0.6, ticks)


@dataclass(frozen=True)
class Series:
    name: str
    key: int  # Series with the same key share a colour, and are highlighted together.
    points: list[tuple[float, float]]
    dots: bool = True  # a lone point always gets one


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    x: Axis
    y: Axis
    series: list[Series]
    guide: list[tuple[float, float]] = field(default_factory=list)  # a dashed line to judge by

    def placed(self, points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
        return [(self.x.at(x), round(100 - self.y.at(y), 2)) for x, y in points]

    @property
    def legend(self) -> dict[int, str]:
        return {series.key: series.name for series in self.series}
