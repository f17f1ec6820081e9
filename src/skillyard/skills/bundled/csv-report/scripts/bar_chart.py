"""Draws a breakdown as horizontal bars in SVG."""

import unicodedata
from decimal import Decimal
from html import escape

from breakdown import Breakdown
from cells import shorten
from figures import brief

_MARGIN, _TOP, _ROW, _BAR, _PLOT, _GAP = 28, 84, 34, 22, 440, 10
_INK, _MUTED, _POSITIVE, _NEGATIVE = "#1f2933", "#66727f", "#2f6fb0", "#c8553d"


def draw(breakdown: Breakdown, caption: str) -> str:
    labels = [shorten(label) for label, _ in breakdown.bars]
    values = [value for _, value in breakdown.bars]
    low, high = min(Decimal(0), *values), max(Decimal(0), *values)
    left = _MARGIN + max(map(_text_width, labels)) + _GAP

    def x(value: Decimal) -> float:
        return left + float(_PLOT * (value - low) / ((high - low) or 1))

    zero, bottom = x(Decimal(0)), _TOP + _ROW * len(values)
    right = left + _PLOT + _GAP + max(_text_width(_grouped(value)) for value in values)
    width = _MARGIN + max(right, _MARGIN + _text_width(breakdown.title) * 3 // 2)
    height = bottom + _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img"'
        f' viewBox="0 0 {width} {height}" font-size="13" fill="{_INK}"'
        ' font-family="system-ui, Helvetica, Arial, DejaVu Sans, sans-serif">',
        f"<title>{escape(breakdown.title)}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(_MARGIN, 42, breakdown.title, 'font-size="18" font-weight="bold"'),
        _text(_MARGIN, 64, caption, f'fill="{_MUTED}"'),
    ]
    for row, (label, value) in enumerate(zip(labels, values, strict=True)):
        middle = _TOP + _ROW * row + _ROW // 2
        start, end = sorted((zero, x(value)))
        parts += [
            _text(left - _GAP, middle + 5, label, 'text-anchor="end"'),
            f'<rect x="{start:.1f}" y="{middle - _BAR // 2}" width="{end - start:.1f}"'
            f' height="{_BAR}" fill="{_NEGATIVE if value < 0 else _POSITIVE}"/>',
            _text(end + _GAP, middle + 5, _grouped(value), f'fill="{_MUTED}"'),
        ]
    parts += [f'<path d="M{zero:.1f} {_TOP}V{bottom}" stroke="{_MUTED}"/>', "</svg>\n"]
    return "\n".join(parts)


def _text(x: float, y: int, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'


def _grouped(value: Decimal) -> str:
    return f"{value:,f}" if brief(value) == f"{value:f}" else brief(value)


def _text_width(text: str) -> int:
    """A generous estimate in pixels, since the viewer chooses the font."""
    return sum(
        14 if unicodedata.east_asian_width(char) == "W" else 10 if char.isupper() else 8
        for char in text
    )
