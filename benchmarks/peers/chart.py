"""Draws the figures as panels of bars, in colours that suit light and dark pages alike."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.peers.contenders import OURS
from benchmarks.peers.figures import Figure

GREY, BLUE = "#767d87", "#2f7fe0"
COLUMNS, PANEL, LABEL, BAR, LINE = 3, 290, 106, 104, 19


def chart(figures: Sequence[Figure]) -> str:
    parts, top = [], 0
    for first in range(0, len(figures), COLUMNS):
        row = figures[first : first + COLUMNS]
        for column, figure in enumerate(row):
            parts += [f'<g transform="translate({column * PANEL} {top})">', *_panel(figure), "</g>"]
        top += (max(len(figure.values) for figure in row) + 2) * LINE
    size = f'width="{COLUMNS * PANEL}" height="{top + LINE}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" fill="{GREY}"'
            f' viewBox="0 0 {COLUMNS * PANEL} {top + LINE}"'
            ' font-family="system-ui, sans-serif" font-size="12">',
            f"<title>{OURS} beside its peers</title>",
            *parts,
            f'<text y="{top + 10}">Shorter is better. A dashed line is the target.</text>',
            "</svg>\n",
        ]
    )


def _panel(figure: Figure) -> Iterator[str]:
    target = min(target.most for target in figure.targets)
    scale = BAR / max(target, *figure.values.values())
    yield f'<text y="14" font-weight="600">{escape(figure.title.replace("`", ""))}</text>'
    for line, (name, value) in enumerate(figure.values.items(), 1):
        y, width = 16 + line * LINE, max(1, value * scale)
        group, bar = (f' fill="{BLUE}"', "") if name == OURS else ("", ' opacity=".5"')
        yield (
            f'<g{group}><text y="{y}">{escape(name)}</text>'
            f'<rect x="{LABEL}" y="{y - 10}" width="{width:.1f}" height="12" rx="1"{bar}/>'
            f'<text x="{LABEL + BAR + 56}" y="{y}" text-anchor="end">{figure.show(value)}</text>'
            "</g>"
        )
    line_down = f"M{LABEL + target * scale:.1f} 22v{len(figure.values) * LINE}"
    yield f'<path d="{line_down}" stroke="{GREY}" stroke-dasharray="3 2"/>'
