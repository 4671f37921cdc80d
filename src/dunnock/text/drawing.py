"""Render trees and labelled spans as SVG. A monospaced font makes text widths computable."""

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import accumulate, cycle, groupby, pairwise
from typing import TYPE_CHECKING, Any
from unicodedata import category, east_asian_width

if TYPE_CHECKING:
    from dunnock.text.doc import Doc, Span, Token

MAX_WORDS, MAX_CHARACTERS, MAX_LABEL_LENGTH = 500, 10_000, 40
_WORD_SIZE, _LABEL_SIZE = 15, 11  # font sizes
_MARGIN, _LINE_WIDTH, _LEVEL_HEIGHT = 12, 720, 22
_TEXT_COLOUR, _GREY, _BLUE = "#1f2328", "#6e7781", "#0b5cad"
_COLOURS = (_BLUE, "#b35900", "#1a7f37", "#a626a4", "#c4162a", "#007c89", "#7d6a00", "#5b44d6")
_SPAN_OPACITY = 0.16
_Highlight = tuple[int, int, str]
_INVALID_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def draw_tree(words: Doc | Span) -> str:
    """Render one row per sentence. A word whose head is not in `words` is drawn as a root."""
    canvas = _Canvas()
    for _, sentence in groupby(words[:MAX_WORDS], lambda word: word.sent.start):
        _draw_sentence(canvas, list(sentence))
    return canvas.to_svg(len(words), MAX_WORDS, "words")


def draw_spans(text: str, spans: Iterable[Sequence[Any]]) -> str:
    """Render `text` in wrapped lines. Each item of `spans` begins with (start, end, label)."""
    canvas, visible_text = _Canvas(), text[:MAX_CHARACTERS]
    highlights = sorted(
        (span[0], span[1], _truncate_label(span[2]))
        for span in spans
        if span[0] < len(visible_text)
    )
    colours = dict(zip(sorted({label for *_, label in highlights}), cycle(_COLOURS)))
    for line_start, line_end in _wrap_lines(visible_text):
        clipped = [
            (max(a, line_start) - line_start, min(b, line_end) - line_start, label)
            for a, b, label in highlights
        ]
        _draw_line(
            canvas,
            visible_text[line_start:line_end],
            [highlight for highlight in clipped if highlight[0] < highlight[1]],
            colours,
        )
    return canvas.to_svg(len(text), MAX_CHARACTERS, "characters")


class _Canvas:
    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.texts: list[str] = []  # Rendered on top of the shapes.
        self.width = self.height = 0.0

    def add_text(self, text: str, centre_x: float, y: float, size: int, colour: str) -> None:
        width = _measure_width(text, size)
        self.width = max(self.width, centre_x + width / 2)
        escaped = escape(_INVALID_XML.sub("\ufffd", re.sub(r"\s", " ", text)))
        attributes = f'x="{centre_x:.1f}" y="{y}" font-size="{size}" fill="{colour}"'
        self.texts.append(f"<text {attributes}>{escaped}</text>")

    def add_box(
        self, x: float, y: float, width: float, height: float, fill: str, alpha: float
    ) -> None:
        attributes = f'x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}"'
        self.shapes.append(f'<rect {attributes} fill="{fill}" opacity="{alpha}"/>')

    def add_arrow(self, path: str, tip_y: float) -> None:
        """Draw an arrow along `path` and then vertically down to `tip_y`."""
        line = f'd="{path}V{tip_y}m-3-5l3 5l3-5"'
        self.shapes.append(f'<path {line} fill="none" stroke="{_GREY}" stroke-width="1.2"/>')

    def to_svg(self, count: int, limit: int, unit: str) -> str:
        if count > limit:
            note = f"Only the first {limit:,} of {count:,} {unit} are drawn."
            self.height += _LEVEL_HEIGHT
            self.add_text(
                note, _measure_width(note, _LABEL_SIZE) / 2, self.height - 4, _LABEL_SIZE, _GREY
            )
        width, height = round(self.width) + 2 * _MARGIN, round(self.height) + 2 * _MARGIN
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="{-_MARGIN} {-_MARGIN} {width} {height}" style="background:#fff" '
            f'font-family="Menlo,DejaVu Sans Mono,monospace" text-anchor="middle">'
            f"{''.join(self.shapes + self.texts)}</svg>"
        )


def _draw_sentence(canvas: _Canvas, words: Sequence[Token]) -> None:
    heads = [word.head.i - words[0].i for word in words]
    arcs = {i: sorted((i, h)) for i, h in enumerate(heads) if h != i and 0 <= h < len(words)}
    cells = [
        [_truncate_label(label) for label in (word.text, word.pos, word.dep)] for word in words
    ]
    xs, levels = (
        _compute_word_centres(cells, arcs),
        dict(zip(arcs, _assign_levels(list(arcs.values())), strict=True)),
    )
    top = max(levels.values(), default=0) + 1
    baseline = canvas.height + top * _LEVEL_HEIGHT + 10
    heights = [baseline - 4 - levels.get(i, top) * _LEVEL_HEIGHT for i in range(len(words))]
    label_xs = xs.copy()
    for i, (x, y) in enumerate(zip(xs, heights, strict=True)):
        path = f"M{x} {y}"
        if i in arcs:
            radius = 6 if heads[i] < i else -6
            source = xs[heads[i]] + radius  # offset from the incoming arrow
            path = f"M{source} {baseline}V{y + 6}q0-6 {radius}-6H{x - radius}q{radius} 0 {radius} 6"
            label_xs[i] = (source + x) // 2
        canvas.add_arrow(path, baseline)
    for (form, pos, dep), x, centre_x, y in zip(cells, xs, label_xs, heights, strict=True):
        width = _measure_width(dep, _LABEL_SIZE) + 6
        canvas.add_box(centre_x - width / 2, y - 7, width, 14, "#fff", 1)
        canvas.add_text(dep, centre_x, y + 3, _LABEL_SIZE, _BLUE)
        canvas.add_text(form, x, baseline + 18, _WORD_SIZE, _TEXT_COLOUR)
        canvas.add_text(pos, x, baseline + 35, _LABEL_SIZE, _GREY)
    canvas.height = baseline + 50


def _compute_word_centres(cells: list[list[str]], arcs: dict[int, list[int]]) -> list[int]:
    """Return each word's centre x, leaving space for the previous word and for arc labels."""
    xs: list[int] = []
    boundary = 0.0
    for i, (form, pos, dep) in enumerate(cells):
        labels = [pos] if i in arcs else [pos, dep]
        half_width = (
            max(
                _measure_width(form, _WORD_SIZE),
                *(_measure_width(label, _LABEL_SIZE) for label in labels),
            )
            / 2
        )
        min_positions = [
            xs[a] + _measure_width(cells[j][2], _LABEL_SIZE) + 26
            for j, (a, b) in arcs.items()
            if b == i
        ]
        xs.append(round(max([boundary + half_width, *min_positions])))
        boundary = xs[-1] + half_width + 16
    return xs


def _draw_line(
    canvas: _Canvas, line: str, highlights: list[_Highlight], colours: dict[str, str]
) -> None:
    xs = list(
        accumulate((_measure_width(character, _WORD_SIZE) for character in line), initial=0.0)
    )
    # Position each word separately, so that text in a font with other metrics stays aligned with
    # the boxes.
    boundaries = sorted(
        {0, len(line), *(boundary for highlight in highlights for boundary in highlight[:2])}
    )
    for run_start, run_end in pairwise(boundaries):
        for word in re.compile(r"\S+").finditer(line, run_start, run_end):
            centre_x = (xs[word.start()] + xs[word.end()]) / 2
            canvas.add_text(word[0], centre_x, canvas.height + 16, _WORD_SIZE, _TEXT_COLOUR)
    label_widths = [_measure_width(label, _LABEL_SIZE) + 2 for *_, label in highlights]
    levels = _assign_levels(
        [(xs[a], max(xs[b], xs[a] + label_widths[i])) for i, (a, b, _) in enumerate(highlights)]
    )
    for (start, end, label), label_width, level in zip(
        highlights, label_widths, levels, strict=True
    ):
        x, y, colour = xs[start] - 1, canvas.height, colours[label]
        canvas.add_box(x, y, xs[end] - x + 1, 22, colour, _SPAN_OPACITY)
        canvas.add_box(x, y + 22, label_width, 14 * level, colour, _SPAN_OPACITY)
        canvas.add_text(label, x + label_width / 2, y + 18 + 14 * level, _LABEL_SIZE, colour)
    canvas.height += 28 + 14 * max(levels, default=0)


def _wrap_lines(text: str) -> Iterator[tuple[int, int]]:
    """Yield each line's start and end. Break at the last space, or at the width limit if none."""
    line_start, after_space, width = 0, 0, 0.0
    for i, character in enumerate(text, 1):
        width += _measure_width(character, _WORD_SIZE)
        after_space = i if character.isspace() else after_space
        if character == "\n" or width > _LINE_WIDTH:
            line_end = after_space if after_space > line_start else i
            yield line_start, line_end
            line_start, width = line_end, _measure_width(text[line_end:i], _WORD_SIZE)
    if line_start < len(text):
        yield line_start, len(text)


def _assign_levels(extents: Sequence[Sequence[float]]) -> list[int]:
    """Assign each extent a level, from 1, above all shorter extents that overlap it."""
    levels = [0] * len(extents)
    for i in sorted(range(len(extents)), key=lambda i: extents[i][1] - extents[i][0]):
        left, right = extents[i]
        overlapping_levels = (
            level for (a, b), level in zip(extents, levels, strict=True) if a < right and left < b
        )
        levels[i] = 1 + max(overlapping_levels, default=0)
    return levels


def _truncate_label(text: str) -> str:
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"


def _measure_width(text: str, size: int) -> float:
    visible = (character for character in text if category(character) not in ("Mn", "Me", "Cf"))
    return size * sum(
        1.0 if east_asian_width(character) in "WF" else 0.602 for character in visible
    )
