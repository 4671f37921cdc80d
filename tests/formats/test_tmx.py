import gzip
from pathlib import Path

import pytest

import dunnock
from dunnock.formats.corrections import read_corrections
from dunnock.formats.options import ReadOptions, build_read_options
from dunnock.formats.pairs import read_pairs

TEA = {"en": "We like tea.", "fr": "Nous aimons le thé."}
TEA_PAIR = (TEA["en"], TEA["fr"])


def write_tmx(
    *units, name="a.tmx", srclang="en", encoding="utf-8", doctype="", attribute="xml:lang"
):
    body = "\n".join(
        "<tu><note>a note</note>"
        + "".join(
            f'<tuv {attribute}="{tag}"><seg>{segment}</seg></tuv>' for tag, segment in unit.items()
        )
        + "</tu>"
        for unit in units
    )
    content = (
        f'<?xml version="1.0" encoding="{encoding}"?>{doctype}\n<tmx version="1.4">'
        f'<header srclang="{srclang}"/><body>\n{body}</body></tmx>'
    ).encode(encoding, "xmlcharrefreplace")
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def read_texts(name, saved_options=None, **options):
    return [
        (example.text, example.target)
        for example in read_pairs(name, build_read_options(**options), saved_options).examples
    ]


@pytest.mark.parametrize("name", ["a.tmx", "a.tmx.gz", "a.xml", "a.txt.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252", "shift_jis", "koi8-r"])
def test_the_declared_encoding_is_used(name, encoding):
    write_tmx(TEA, {"en": "чай", "fr": "お茶"}, name=name, encoding=encoding)
    assert read_texts(name) == [TEA_PAIR, ("чай", "お茶")]


def test_the_encoding_option_overrides_a_wrong_declaration():
    path = Path(write_tmx(TEA))
    path.write_bytes(path.read_text().encode("cp1252"))
    with pytest.raises(dunnock.DataError, match="--encoding"):
        read_texts(path)
    assert read_texts(path, encoding="cp1252") == [TEA_PAIR]


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ('Click <bpt i="1">&lt;b></bpt>Save<ept i="1">&lt;/b></ept>.', "Click Save."),
        ("one<ph>&lt;br/></ph>two<ph/>.", "one two."),
        ("<hi>a <it>{\\b</it>b</hi><!-- c --> <ut>x</ut>&amp; <![CDATA[<d>]]>", "a b & <d>"),
        ('See <ph>&lt;img alt="<sub>a cat</sub>"></ph> here', "See here"),
    ],
)
def test_inline_codes_are_removed(segment, expected):
    assert read_texts(write_tmx({"en": segment, "fr": "x"})) == [(expected, "x")]


def test_srclang_sets_the_direction_and_incomplete_units_are_skipped(caplog):
    units = {"FR_fr": "seul"}, {"fr-FR": "un", "EN-us": "one"}
    assert read_texts(write_tmx(*units, attribute="lang")) == [("one", "un")]
    assert "empty source (line 3)" in caplog.text


def test_several_languages_need_a_target():
    name = write_tmx(*[TEA] * 300, TEA | {"id": "Kami suka teh."})
    with pytest.raises(dunnock.DataError, match="'en', 'fr', 'id'"):
        read_texts(name)
    assert read_texts(name, label_column="ID") == [(TEA["en"], "Kami suka teh.")]
    assert read_texts(name, text_columns="fr", label_column="en")[0] == TEA_PAIR[::-1]


def test_a_language_selects_its_regional_variants():
    name = write_tmx({"en-US": "color", "pt-BR": "a"}, {"en-GB": "colour", "pt-BR": "b"})
    assert read_texts(name, text_columns="en") == [("color", "a"), ("colour", "b")]
    assert read_texts(name, text_columns="en-gb", label_column="pt") == [("colour", "b")]
    saved_options = ReadOptions(text_columns="pt-PT", label_column="en")
    assert read_texts(name, saved_options) == [("a", "color"), ("b", "colour")]
    name = write_tmx({"en": "bus", "pt-BR": "ônibus", "pt-PT": "autocarro"})
    with pytest.raises(dunnock.DataError, match="'pt' does not name one language"):
        read_texts(name, label_column="pt")


@pytest.mark.parametrize("definition", ['"text"', 'SYSTEM "private.txt"'])
def test_entities_are_not_expanded(definition):
    Path("private.txt").write_text("private")
    write_tmx({"en": "&e;", "fr": "x"}, doctype=f"<!DOCTYPE tmx [<!ENTITY e {definition}>]>")
    with pytest.raises(dunnock.DataError, match=r"a\.tmx:3: the entity &e; is not expanded"):
        read_texts("a.tmx")


def test_a_dtd_is_not_loaded():
    Path("tmx14.dtd").write_text("not a DTD")
    assert read_texts(write_tmx(TEA, doctype='<!DOCTYPE tmx SYSTEM "tmx14.dtd">')) == [TEA_PAIR]


def test_a_truncated_file_is_refused():
    path = Path(write_tmx(TEA, TEA))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(dunnock.DataError, match=r"a\.tmx:4: invalid XML"):
        read_texts(path)


def test_xml_is_not_read_as_clean_text():
    (example,) = read_corrections(write_tmx(TEA, name="a.xml"), ReadOptions(), None).examples
    assert (example.text, example.target) == TEA_PAIR
    Path("a.xlf").write_text('<?xml version="1.0"?>\n<xliff><source>Hello.</source></xliff>')
    with pytest.raises(dunnock.DataError, match="root element <xliff>"):
        read_corrections("a.xlf", ReadOptions(), None)
