"""Draws a model's Markdown on a terminal while it arrives."""

from markdown_it import MarkdownIt
from rich.console import Console
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, SegmentLines

from skillyard.cli import terminal

# rich draws neither HTML nor a link's definition, so both are left to be shown as text.
_PARSER = MarkdownIt("commonmark", {"html": False})
_PARSER.enable(["table", "strikethrough"]).disable("reference")


class MarkdownStream:
    """A finished block is printed once. Only the last, which can still change, is redrawn."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._live: Live | None = None
        self._open_block = ""

    def write(self, text: str) -> None:
        self._open_block += text
        if self._live is None:
            self._live = Live(
                console=self._console,
                get_renderable=self._preview,
                refresh_per_second=12,
                transient=True,
            )
            self._live.start()
        if "\n" in text:
            self._print_finished()

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._print(self._open_block)
        self._live, self._open_block = None, ""

    def _print_finished(self) -> None:
        """Print every block but the last. The unfinished line is left, since it may join that."""
        *whole, partial = self._open_block.split("\n")
        whole = [terminal.plain(line) for line in whole]
        tokens = _PARSER.parse("\n".join(whole))
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        if len(starts) > 1:
            self._open_block = "\n".join([*whole[starts[-1] :], partial])
            self._print("\n".join(whole[: starts[-1]]), gap=True)

    def _print(self, text: str, *, gap: bool = False) -> None:
        lines = self._lines(text) + ([[]] if gap else [])
        self._console.print(SegmentLines(lines, new_lines=True), end="")

    def _preview(self) -> SegmentLines:
        """Render as much of the open block as fits on the screen, and so can be redrawn."""
        room = max(1, self._console.height - 2)
        return SegmentLines(self._lines(self._open_block)[-room:], new_lines=True)

    def _lines(self, text: str) -> list[list[Segment]]:
        """Render Markdown. It is cleaned afterwards too: `&#x202e;` spells a control character."""
        markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
        markdown.parsed = _PARSER.parse(terminal.plain(text))
        lines = [
            [Segment(terminal.plain(part.text), part.style) for part in Segment.strip_links(line)]
            for line in self._console.render_lines(markdown, pad=False)
        ]
        filled = [n for n, line in enumerate(lines) if any(part.text.strip() for part in line)]
        return lines[filled[0] : filled[-1] + 1] if filled else []
