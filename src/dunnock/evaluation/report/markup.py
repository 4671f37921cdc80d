"""HTML and SVG builders that escape every string that is not `Html`."""

from collections.abc import Iterable, Sequence
from html import escape

# Map control characters to Unicode Control Pictures, and lone surrogates, which UTF-8 cannot
# encode, to U+FFFD.
UNPRINTABLE_REPLACEMENTS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}
UNPRINTABLE_REPLACEMENTS |= dict.fromkeys(range(0xD800, 0xE000), 0xFFFD)


class Html(str):
    """Markup that is already escaped."""


def join_html(*parts: str) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escape_text(part) for part in parts))


def render_tag(name: str, *children: str, **attributes: str | float) -> Html:
    """Return an element. `tag("p.note")` has the class "note"; `font_size` is `font-size`."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    attribute_text = "".join(_render_attribute(key, value) for key, value in attributes.items())
    return Html(f"<{name}{attribute_text}>{join_html(*children)}</{name}>")


def render_section(heading: str, note: str, *content: str) -> Html:
    return render_tag("section", render_tag("h2", heading), render_tag("p.note", note), *content)


def render_table(css_class: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    def render_row(cell_tag: str, contents: Sequence[str]) -> Html:
        return render_tag("tr", *(render_tag(cell_tag, content) for content in contents))

    body = render_tag("tbody", *(render_row("td", cells) for cells in rows))
    return render_tag(
        "div.scroll",
        render_tag(f"table.{css_class}", render_tag("thead", render_row("th", headings)), body),
    )


def render_label(label: str | None) -> Html:
    """Render `label`, or for None a placeholder that is styled unlike any label."""
    return (
        render_tag("i.nothing", "nothing")
        if label is None
        else render_tag("bdi.chip", truncate_middle(label, 80))
    )


def truncate_middle(text: str, max_length: int) -> str:
    """Truncate `text` in the middle, since similar labels tend to differ at one end."""
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[1 - half :]}"


def _render_attribute(key: str, value: str | float) -> str:
    text = _escape_text(value) if isinstance(value, str) else f"{value:.4g}"
    return f' {key.replace("_", "-")}="{text}"'


def _escape_text(text: str) -> str:
    return escape(text).translate(UNPRINTABLE_REPLACEMENTS)
