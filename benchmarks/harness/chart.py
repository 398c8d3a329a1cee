"""Draws comparisons as an SVG of bars."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.harness.comparison import Comparison

# Mid tones on no background, since a page's theme need not be the one that the browser reports.
TEXT, OURS, THEIRS = "#787f89", "#2f81f7", "#9aa1aa"
COLUMNS, PANEL_WIDTH, LABEL_WIDTH, MAX_BAR, LINE, BAR_HEIGHT = 2, 370, 88, 200, 18, 11


def chart_svg(comparisons: Sequence[Comparison], caption: str) -> str:
    """One panel for each model, each to its own scale."""
    parts = [_text(0, LINE, "Milliseconds a frame; shorter is faster", 'font-size="14" font-weight="600"')]
    top = 3 * LINE
    for first in range(0, len(comparisons), COLUMNS):
        row = comparisons[first : first + COLUMNS]
        for column, comparison in enumerate(row):
            parts += _panel(comparison, column * PANEL_WIDTH, top)
        top += (2 + max(len(comparison.engines) for comparison in row)) * LINE
    parts.append(_text(0, top, caption, 'font-size="11"'))
    width, height = COLUMNS * PANEL_WIDTH, top + LINE // 2
    frame = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    style = f'font-family="system-ui, sans-serif" font-size="12" fill="{TEXT}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {frame} {style}>', *parts, "</svg>\n"])


def _panel(comparison: Comparison, left: int, top: int) -> Iterator[str]:
    yield _text(left, top, comparison.title, 'font-weight="600"')
    slowest = max(result.median_ms for result in comparison.engines.values())
    for line, (engine, figures) in enumerate(comparison.engines.items(), 1):
        x, y, length = left + LABEL_WIDTH, top + line * LINE, round(MAX_BAR * figures.median_ms / slowest)
        colour = OURS if engine == "sightd" else THEIRS
        yield _text(left, y, engine)
        yield f'<rect x="{x}" y="{y - BAR_HEIGHT + 1}" width="{length}" height="{BAR_HEIGHT}" rx="2" fill="{colour}"/>'
        yield _text(x + length + 6, y, f"{figures.median_ms:.1f}")


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}"{style and " " + style}>{escape(words)}</text>'
