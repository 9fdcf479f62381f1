"""The geometry of the charts. The templates draw it, as SVG and CSS."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dialaug.evaluation.intervals import Estimate

Points = Sequence[tuple[float, float]]
_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 305, 8, 156  # in a view box of 320 x 180
_FEW = 6


def ticks(low: float, high: float) -> list[float]:
    """Three to six round numbers that span a range."""
    if high - low < 1e-9:
        low, high = low - 0.5, high + 0.5
    unit = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 4)
    return [round(i * step, 10) for i in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _place(value: float, scale: list[float], start: float, end: float) -> float:
    return round(start + (value - scale[0]) / (scale[-1] - scale[0]) * (end - start), 1)


def lines(series: Mapping[str, Points]) -> dict[str, Any]:
    """A line chart of one or more named series."""
    xs, ys = (ticks(min(values), max(values)) for values in zip(*(p for s in series.values() for p in s), strict=True))
    return {
        "left": _LEFT,
        "right": _RIGHT,
        "x": [(f"{tick:,.10g}", _place(tick, xs, _LEFT, _RIGHT)) for tick in xs if tick == int(tick)],
        "y": [(f"{tick:,.10g}", _place(tick, ys, _BOTTOM, _TOP)) for tick in ys],
        "series": {
            name: [(_place(x, xs, _LEFT, _RIGHT), _place(y, ys, _BOTTOM, _TOP)) for x, y in points]
            for name, points in series.items()
        },
    }


def dots(points: Sequence[tuple[Any, float]]) -> dict[str, Any]:
    """A scatter plot. A few values, or values that are not numbers, are spaced evenly."""
    values = list(dict.fromkeys(x for x, _ in points))
    numbers = all(type(value) in (int, float) for value in values)
    if numbers and len(values) > _FEW:
        chart = lines({"": points})
        xs = ticks(min(values), max(values))
        return chart | {"x": [(f"{tick:,.10g}", _place(tick, xs, _LEFT, _RIGHT)) for tick in xs]}
    values.sort(key=None if numbers else str)
    places = {value: _place(index, [-0.5, len(values) - 0.5], _LEFT, _RIGHT) for index, value in enumerate(values)}
    chart = lines({"": [(0, y) for _, y in points]})
    return chart | {
        "x": [(f"{value:.3g}" if numbers else str(value), place) for value, place in places.items()],
        "series": {"": [(places[x], y) for (x, _), (_, y) in zip(points, chart["series"][""], strict=True)]},
    }


def ranges(estimates: Mapping[str, Estimate], zero: bool = False) -> dict[str, Any]:
    """Error bars on one scale, as percentages of its width. With `zero`, the scale takes in zero."""
    spans = {
        name: [found["mean"] if end is None else end for end in (found["low"], found["mean"], found["high"])]
        for name, found in estimates.items()
    }
    values = [value for span in spans.values() for value in span] + [0] * zero
    scale = ticks(min(values), max(values))
    return {
        "ticks": [(f"{tick:,.10g}", _place(tick, scale, 0, 100)) for tick in scale],
        "zero": _place(0, scale, 0, 100) if zero else None,
        "bars": {name: [_place(value, scale, 0, 100) for value in span] for name, span in spans.items()},
    }
