import pytest

from dunnock.core.errors import DataError
from dunnock.formats.conllu_writer import to_conllu
from dunnock.formats.options import ReadOptions
from dunnock.formats.treebank import join_paragraphs, read_conllu, read_treebank

TREEBANK = """\
# newdoc id = a
# text = Il vient du café.
1 Il il PRON _ Number=Sing 2 nsubj _ _
2 vient venir VERB V _ 0 root _ _
3-4 du _ _ _ _ _ _ _ _
3 de de ADP _ _ 5 case _ _
4 le le DET _ _ 5 det _ _
5 café café NOUN _ _ 2 obl:arg _ SpaceAfter=No
6 . . PUNCT _ _ 2 punct _ _

# text = Don't!
1-2 Don't _ _ _ _ _ _ _ SpaceAfter=No
1 Do do AUX _ _ 0 root _ _
2 n't not PART _ _ 1 advmod _ _
3 ! ! PUNCT _ _ 1 punct _ _

# newpar
# text = #1
1 #1 _ NUM _ _ 0 root _ _
"""


def to_tab_separated(text):
    return "\n".join(
        line if line.startswith("#") else line.replace(" ", "\t") for line in text.split("\n")
    )


@pytest.fixture
def read_examples(write_file):
    def read_content(content):
        content = to_tab_separated(content) if isinstance(content, str) else content
        return read_treebank(write_file("t.conllu", content), ReadOptions()).examples

    return read_content


def test_words_are_aligned_to_the_raw_text(read_examples):
    first, second, _ = examples = read_examples(TREEBANK)
    assert [(token.text, token.start, token.end, token.head.text) for token in first.doc[2:5]] == [
        ("de", 9, 11, "café"),
        ("le", 9, 11, "café"),
        ("café", 12, 16, "vient"),
    ]
    assert [(token.start, token.end) for token in second.doc] == [(0, 2), (2, 5), (5, 6)]
    assert [(index, doc.text) for index, doc in join_paragraphs(examples)] == [
        (0, "Il vient du café. Don't!"),
        (2, "#1"),
    ]


@pytest.mark.parametrize(
    "treebank",
    [
        TREEBANK,
        "1 a a X _ _ 0 root _ SpacesAfter=\\s\\u200B\\n\n2 b b X _ _ 1 dep _ _\n",
        "1 é é X _ _ 0 root _ Original=e\\u0301\n2 ? _ X _ _ 1 dep _ Original=\\uD800\n",
        "1 e e X _ _ 0 root _ SpacesAfter=\\e\n2 \u0301 _ X _ _ 1 dep _ _\n",
    ],
)
def test_docs_round_trip(read_examples, treebank):
    docs = [doc for _, doc in join_paragraphs(read_examples(treebank))]
    written = "".join(to_conllu(doc, str(index)) for index, doc in enumerate(docs))
    assert [doc for _, doc in join_paragraphs(read_examples(written.encode()))] == docs


def test_the_exact_text_wins_over_the_comment(read_examples):
    rows = "1 é _ X _ _ 0 root _ Original=e\\u0301|SpacesAfter=\\t\n2 b _ X _ _ 1 dep _ _\n"
    doc = read_examples(f"# text = é b\n{rows}")[0].doc
    assert (doc.text, doc[0].text, doc[1].start) == ("e\u0301\tb", "e\u0301", 3)


@pytest.mark.parametrize(
    "content",
    [
        to_tab_separated(TREEBANK).encode("utf-8-sig"),
        to_tab_separated(TREEBANK).encode("utf-16"),
        to_tab_separated(TREEBANK).replace("\n", "\r\n").encode(),
        TREEBANK.encode(),
        TREEBANK.rstrip(),
        TREEBANK.replace("# text", "# note"),
        TREEBANK.replace("nsubj _", "nsubj 2:nsubj|5.1:nsubj"),
        TREEBANK.replace("\n6 ", "\n5.1 va aller VERB _ _ _ _ 2:conj _\n6 "),
    ],
    ids=[
        "bom",
        "utf-16",
        "crlf",
        "spaces",
        "no last line end",
        "no text",
        "enhanced",
        "empty node",
    ],
)
def test_ordinary_variations_change_nothing(read_examples, content):
    assert [example.doc for example in read_examples(content)] == [
        example.doc for example in read_examples(TREEBANK)
    ]


@pytest.mark.parametrize(
    ("words", "text", "note"),
    [("Hi , you", "Hi, you", "the spacing is guessed"), ("我 爱 你", "我爱你", "none is used")],
)
def test_forms_alone_are_enough(read_examples, log_messages, words, text, note):
    doc = read_examples(
        "".join(f"{index} {word}{' _' * 8}\n" for index, word in enumerate(words.split(), 1))
    )[0].doc
    assert (doc.text, [(token.lemma, token.pos, token.dep) for token in doc]) == (
        text,
        [("_", "_", "_")] * 3,
    )
    assert note in log_messages[0]


@pytest.mark.parametrize(
    ("valid", "invalid", "message"),
    [
        ("2 obl:arg", "3 obl:arg", ":6: word 3 is in a cycle"),
        ("2 nsubj", "7 nsubj", ":3: the head '7' is out of range. Give 0 to 6"),
        ("2 nsubj", "-1 nsubj", ":3: the head '-1' is out of range"),
        ("nsubj _ _", "nsubj _", ":3: .* has 9 columns"),
        ("2 punct", "0 punct", ":9: this is a second root"),
        ("\n2 vient", "\nb vient", ":4: the id is 'b', but expected word 2"),
        ("\n\n# text = Don't!", "", ":10: the id is '1-2', but expected word 7"),
        ("3-4", "3-3", ":5: the id is '3-3'"),
        ("3-4", "3-9", ":5: this range goes past"),
    ],
)
def test_a_malformed_treebank_is_refused_with_its_line(read_examples, valid, invalid, message):
    with pytest.raises(DataError, match=f"t.conllu{message}"):
        read_examples(TREEBANK.replace(valid, invalid))


def test_sentences_are_read_one_by_one(write_file):
    docs = read_conllu(write_file("t.conllu", to_tab_separated(TREEBANK) + "\nbroken\n"))
    assert [next(docs).text for _ in range(3)] == ["Il vient du café.", "Don't!", "#1"]
    with pytest.raises(DataError, match=":21:"):
        next(docs)
