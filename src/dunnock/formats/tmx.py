"""TMX translation memories: one row per translation unit, one column per language."""

import re
from collections.abc import Iterator
from typing import Any

from dunnock.core.errors import DataError, SettingsError
from dunnock.formats.io.input_file import BLOCK_BYTES, InputFile
from dunnock.formats.options import ReadOptions
from dunnock.formats.tables.language_tags import get_primary_language, normalize_language_tag
from dunnock.formats.tables.rows import Cells, Row

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_XML_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff]*\s*(<\?xml\s|<!DOCTYPE\s+tmx|<tmx[\s>])")
_NATIVE_CODE_TAGS = ("bpt", "ept", "it", "ph", "ut")
"""Inline elements that contain the original document's markup instead of text."""
_PLACEHOLDER = "\0"  # XML text cannot contain NUL.
_PLACEHOLDER_BETWEEN_WORDS = re.compile(r"(?<=[\w.,;:!?])\0+(?=\w)")


def looks_like_xml(file: InputFile) -> bool:
    """Test the first bytes of `file`, in UTF-16 too. Call it before any line is read."""
    return bool(_XML_START.match(file.stream.peek(256)[:256].replace(b"\0", b"")))


def read_tmx(file: InputFile, options: ReadOptions) -> Iterator[Row]:
    """Yield the segments of each `<tu>` by language tag, the header's `srclang` first."""
    source_language = ""
    for element in _parse_elements(file, options.encoding):
        if _get_local_name(element) == "header":
            source_language = normalize_language_tag(element.get("srclang", ""))
            continue
        try:
            yield element.sourceline, _read_unit(element, source_language)
        except DataError as error:
            yield element.sourceline, file.error(element.sourceline, str(error))


def _parse_elements(file: InputFile, encoding: str | None) -> Iterator[Any]:
    """Yield each `<header>` and `<tu>`, and then free it. `encoding` overrides the declaration."""
    from lxml import etree

    try:
        parser = etree.XMLPullParser(
            tag=("{*}header", "{*}tu"),
            encoding=encoding,
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
    except LookupError:
        raise SettingsError(f"Unknown XML encoding {encoding!r}. Try utf-8 or cp1252.") from None
    byte_count = 0
    try:
        while block := file.stream.read1(BLOCK_BYTES):
            file.check_expansion(byte_count := byte_count + len(block))
            parser.feed(block)
            for _, element in parser.read_events():
                _check_root(file, element.getroottree().getroot())
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        _check_root(file, parser.close())
    except etree.XMLSyntaxError as error:
        raise file.error(
            error.lineno or 1,
            f"invalid XML: {' '.join(error.msg.split())}. Export the file again, or set "
            "encoding (--encoding) if its XML declaration names the wrong encoding.",
        ) from None


def _check_root(file: InputFile, root: Any) -> None:
    if (name := _get_local_name(root)) != "tmx":
        raise DataError(
            f"{file.name} is XML with the root element <{name}>; expected <tmx>. Export it as "
            "TMX or as a table, or set input_format='text' (--input-format text) to read its "
            "lines as text."
        )


def _read_unit(unit: Any, source_language: str) -> Cells:
    segments: Cells = {}
    for variant in unit.iterfind("{*}tuv"):
        tag = variant.get(_XML_LANG) or variant.get("lang")  # TMX 1.1 and 1.2 use `lang`.
        if not tag:
            raise DataError('a <tuv> has no language. Add an attribute such as xml:lang="en".')
        text = " ".join(map(_extract_text, variant.iterfind("{*}seg")))
        text = _PLACEHOLDER_BETWEEN_WORDS.sub(" ", text).replace(_PLACEHOLDER, "")
        language = normalize_language_tag(tag)
        # Further variants in the same language are alternative translations.
        segments[language] = segments.get(language) or text.strip()
    primary_language = get_primary_language(source_language)
    languages = sorted(
        segments,
        key=lambda tag: (tag != source_language, get_primary_language(tag) != primary_language),
    )
    return {language: segments[language] for language in languages}


def _extract_text(element: Any) -> str:
    """Return the text without native codes. A `<ph>` may be a line break, so it is marked."""
    parts = [element.text or ""]
    for child in element:
        if not isinstance(child.tag, str):
            raise DataError(f"the entity {child.text} is not expanded. Replace it with its text.")
        name = _get_local_name(child)
        if name == "ph":
            parts.append(_PLACEHOLDER)
        elif name not in _NATIVE_CODE_TAGS:
            parts.append(_extract_text(child))
        parts.append(child.tail or "")
    return "".join(parts)


def _get_local_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]
