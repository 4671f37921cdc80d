"""Collect clean, openly licensed English, one sentence per line, for training `en-grammar`.

    micromamba create -p nltk -c conda-forge --no-deps nltk_data
    python models/english_text.py nltk/lib/nltk_data -o open-english.txt

An error left in the text trains the model to accept it, so the filters drop any doubtful sentence.
"""

import argparse
import csv
import gzip
import html
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import dunnock
from dunnock.core.errors import DunnockError
from dunnock.core.files import atomic_write, check_output
from dunnock.datasets.download import locate_source
from dunnock.tasks.correct.error_generation.lists import get_word_class, read_substitutions
from dunnock.text.doc import Doc

SEED = 0
MIN_WORDS, MAX_WORDS = 4, 45


def read_masc(corpora: Path, genres: str) -> Iterator[str]:
    directory = corpora / "masc_tagged"
    for line in _read_text(directory / "categories.txt").splitlines():
        name, _, genre = line.rpartition(" ")
        if genre in genres.split() and (directory / name).exists():
            for tagged in _read_text(directory / name).splitlines():
                yield detokenize(" ".join(token.rpartition("_")[0] for token in tagged.split()))


def read_edited_masc(corpora: Path) -> Iterator[str]:
    return read_masc(corpora, "essays fiction govt-docs journal letters non-fiction travel-guides")


def read_informal_masc(corpora: Path) -> Iterator[str]:
    return read_masc(corpora, "blog email ficlets jokes movie-script")


def read_framenet(corpora: Path) -> Iterator[str]:
    """Yield FrameNet sentences, except those marked as from the Wall Street Journal or the AP."""
    sentence = re.compile(rb"<sentence ([^>]*)>\s*<text>([^<]*)")
    for path in sorted((corpora / "framenet_v17" / "lu").glob("*.xml")):
        for attributes, text in sentence.findall(path.read_bytes()):
            if not re.search(rb'corpID="11[35]"', attributes):
                yield detokenize(html.unescape(text.decode("utf-8", "replace")))


def read_state_of_the_union(corpora: Path) -> Iterator[str]:
    for path in sorted((corpora / "state_union").glob("*.txt")):
        yield from split_sentences(re.sub(r"\((?:Applause|Laughter)\.?\)", "", _read_text(path)))


def read_inaugural(corpora: Path) -> Iterator[str]:
    for path in sorted((corpora / "inaugural").glob("*.txt")):
        if int(path.name[:4]) >= 1900:
            yield from split_sentences(_read_text(path))


def read_gutenberg(corpora: Path) -> Iterator[str]:
    """Yield sentences from the books published after 1900."""
    for author in ("bryant", "burgess", "chesterton"):
        for path in sorted((corpora / "gutenberg").glob(f"{author}-*.txt")):
            yield from split_sentences(re.sub(r"(?<=\S) *\n *(?=\S)", " ", _read_text(path)))


def read_wordnet(corpora: Path) -> Iterator[str]:
    """Yield WordNet's examples, adding the final period and the initial capital that they lack."""
    for pos in ("adj", "adv", "noun", "verb"):
        for example in re.findall(r'; "([^"\n]+)"', _read_wordnet_data(corpora, pos)):
            yield example[0].upper() + example[1:] + ("" if example[-1] in ".?!" else ".")


def read_ewt(_: Path) -> Iterator[str]:
    """Yield EWT training sentences, except those with an annotated error."""
    for block in _read_text(Path(locate_source("ud-en-ewt/en_ewt-ud-train.conllu"))).split("\n\n"):
        text = re.search(r"^# text = (.*)", block, re.MULTILINE)
        if text and not re.search(r"Typo=Yes|Correct[A-Z]|goeswith|reparandum|Style=", block):
            yield text[1]


def read_goemotions(_: Path) -> Iterator[str]:
    for row in csv.reader(
        _read_text(Path(locate_source("goemotions/train.tsv"))).splitlines(), "excel-tab"
    ):
        yield from split_sentences(row[0])


def read_banking77(_: Path) -> Iterator[str]:
    for row in csv.DictReader(
        _read_text(Path(locate_source("banking77/train.csv"))).splitlines(True)
    ):
        yield from split_sentences(row["text"])


class Source(NamedTuple):
    read: Callable[[Path], Iterable[str]]
    is_edited: bool
    """If False, a sentence must also pass the parser checks and start with a known word."""
    licence: str
    credit: str


_MASC = "Free for any use, commercial too", "Nancy Ide and the American National Corpus"
_SPEECHES = "Public domain", "Compiled by Kathleen Ahrens from C-SPAN"
SOURCES = {
    "MASC, edited genres": Source(read_edited_masc, True, *_MASC),
    "MASC, informal genres": Source(read_informal_masc, False, *_MASC),
    "FrameNet 1.7": Source(read_framenet, True, "CC BY 3.0", "Collin F. Baker and FrameNet, ICSI"),
    "State of the Union": Source(read_state_of_the_union, True, *_SPEECHES),
    "Inaugural addresses": Source(read_inaugural, True, *_SPEECHES),
    "Gutenberg": Source(read_gutenberg, True, "Public domain", "Bryant, Burgess and Chesterton"),
    "WordNet 3.0": Source(read_wordnet, False, "WordNet 3.0 licence", "Princeton University"),
    "EWT train": Source(read_ewt, False, "CC BY-SA 4.0", "Silveira and the other EWT contributors"),
    "GoEmotions train": Source(read_goemotions, False, "Apache 2.0", "Demszky and others (2020)"),
    "Banking77 train": Source(read_banking77, False, "CC BY 4.0", "Casanueva and others (2020)"),
}


def _read_text(path: Path) -> str:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode("utf-8", "replace").replace("\r\n", "\n")


_SENTENCE_BOUNDARY = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Jr|vs)\.)(?<!Mrs\.)(?<=[.?!]) +(?=\"?[A-Z])|\n"
)
_DETOKENIZATION_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?:``|“) ?", "“"),
        (r" ?(?:''|”)", "”"),
        (r"` ?([^`]*?) ['\"](?= |$)", r"“\1”"),
        (r'" ([^"]*?) "', r"“\1”"),
        (r" (n['’]t|['’](?:s|re|ve|ll|d|m))\b", r"\1"),
        (r"(?<=s) (['’])(?= )", r"\1"),
        (r" ([,.;:?!%)])", r"\1"),
        (r"([($£]) ", r"\1"),
        (r"(?<=\w) - (?=\w)", "-"),
        (r"\b([Cc])an not\b(?! only)", r"\1annot"),
        ("[“”]", '"'),
    )
]


def split_sentences(text: str) -> list[str]:
    return _SENTENCE_BOUNDARY.split(text)


def detokenize(text: str) -> str:
    text = text.strip()
    for pattern, replacement in _DETOKENIZATION_RULES:
        text = pattern.sub(replacement, text)
    return text


_SENTENCE_SHAPE = re.compile(
    r"[\"“]?[A-Z][A-Za-z0-9é ,.;:?!'’\"“”()$£%&–—-]*[a-z0-9%)\"”][.?!][\"”]?"
)
_BAD_FORMATTING = re.compile(
    r""" \ [,.;:?!)] | [,;:?!][A-Za-z] | [a-z]\.[A-Za-z] | [,.;:?!][,.;:?!] | \(\ | \w\( | \ "\ | ""
    | \ ['’] | -\  (?<!--\ ) | \ -\w | [.?!]\ [a-z] | [a-z]{3}[.?!]"?\ "?[A-Z] | [A-Z]{5}
    | ^"?[A-Z]{2} | [A-Z]{2}\ [A-Z]{2}
    | ([a-z])\1\1 | \bi\b | ^[A-Z]\w*\ ?: | (?:\b[A-Z][a-z]+\ ){5}
    | \ (?:Mr|Mrs|Dr|St|Co)\.$ | \ a\ (?!one|once|eu|u[nst]|ur|ub)[aeiou]
    | \ an\ [b-df-hj-np-z](?!o[nu]|ei)
    """,
    re.VERBOSE,
)
_LINKING_WORDS = """however therefore moreover furthermore nevertheless nonetheless consequently
meanwhile firstly secondly thirdly finally lastly unfortunately fortunately luckily actually
personally honestly obviously additionally similarly likewise also anyway overall basically
hopefully sadly surprisingly interestingly indeed nowadays frankly ultimately well yes yeah
oh wow hi hello hey"""
_BAD_USAGE = re.compile(
    rf"""\b(?: (\w+)\ \1
      | dont|doesnt|didnt|cant|wont|isnt|wasnt|arent|im|ive|thats|whats|youre|theyre|hes|shes|ain't
      | lol|lmao|omg|wtf|tbh|imo|idk|btw|haha|gonna|wanna|gotta|kinda|sorta|dunno|cos|cuz|u
      | ur|ya|yer|tho|y'all|er|erm|um|uh|thou|thee|thy|hath|ye|tis|to-day|to-morrow
      | any\ one|every\ one|some\ one
      | \w*fuck\w*|\w*shit\w*|bitch\w*|cunt|nigg\w+|fag\w*|retard\w*
      | (?:could|would|should|must)\ of|can\ not|(?:more|less|better|rather|worse)\ then
      | its\ (?:a|an|the|not|been|just|so|like|really|going|still|ok|okay)|it's\ own
      | your\ (?:a|an|the|not|going|welcome|so)|their\ (?:is|are|was)|to\ (?:much|late)
      | (?:he|she)\ don't|(?:you|we|they)\ was|there's\ (?:many|so\ many|two|lots)
    )\b
    | ^"?(?:{"|".join(_LINKING_WORDS.split())}
      | for\ example|for\ instance|in\ fact|in\ addition|of\ course)\s
    | ^"?(?:lets|me\ and)\s
    | ^"?(?:if|although|unless|while|when(?!\ (?:do|does|did|will|can|is|are)\ ))\ [^,]*$
    | ^.{{20,}}\w\ (?:but|so)\ (?:i|he|she|we|they|it|you|there)\b
    | \w\ however\b
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[A-Za-zé]+(?:'[a-z]+)?")
_QUESTION = re.compile(r"(?:(?:How|Why|What|Where) )?(?i:can|is|are|does|did|will|do(?= I)) ")


def passes_surface_filters(text: str) -> bool:
    if not MIN_WORDS <= text.count(" ") + 1 <= MAX_WORDS or not _SENTENCE_SHAPE.fullmatch(text):
        return False
    imbalances = text.count("(") - text.count(")"), text.count("“") - text.count("”")
    if any(imbalances) or text.count('"') % 2 or (_QUESTION.match(text) and "?" not in text):
        return False
    return not _BAD_FORMATTING.search(text) and not _BAD_USAGE.search(
        text.lower().replace("’", "'")
    )


def find_words(text: str) -> list[str]:
    return _WORD.findall(text.replace("’", "'"))


def build_known_words(corpora: Path, edited: Iterable[str]) -> set[str]:
    """Return the lowercase words that WordNet lists or that `edited` text uses several times."""
    counts = Counter(word for text in edited for word in find_words(text) if word.islower())
    wordnet_words = {
        word
        for pos in ("adj", "adv", "noun", "verb")
        for word in re.findall(
            r"^\S+ \d\d \w \w\w ([a-z]+)[ (]", _read_wordnet_data(corpora, pos), re.M
        )
    }
    known = wordnet_words | {word for word, count in counts.items() if count >= 3}
    known |= {word for word in counts if re.sub("(?:s|'s|d|ed|ing|ly)$", "", word) in wordnet_words}
    misspelt = {
        misspelling
        for entry in read_substitutions("misspellings").values()
        for misspelling in entry
    }
    names = get_word_class("days") | get_word_class("peoples") | get_word_class("bare_names")
    return (
        (known | {"app", "apps", "online", "website", "emails"})
        - (misspelt - wordnet_words)
        - names
    )


def _read_wordnet_data(corpora: Path, pos: str) -> str:
    return _read_text(corpora / "wordnet" / f"data.{pos}")


def is_well_formed(doc: Doc) -> bool:
    """Return whether `doc` is a complete clause without a comma splice, a number disagreement, a
    bare count noun or wrong capitalization.
    """
    root = doc.sents[0].root
    deps = {child.dep for child in root.children}
    has_subject = not deps.isdisjoint(("nsubj", "nsubj:pass", "csubj", "expl"))
    is_finite = any("VerbForm=Fin" in word.morph for word in (root, *root.children))
    if not is_finite or not (has_subject or "Mood=Imp" in root.morph):
        return False
    if "parataxis" in deps and not re.search('[;:"“(]|--', doc.text):
        return False
    for word in doc:
        if word.i and word.text.istitle() and word.pos in ("NOUN", "VERB", "AUX", "ADV", "ADP"):
            return False
        if word.pos == "PROPN" and word.text.islower():
            return False
        if word.tag == "NN" and word.dep in ("obj", "nsubj") and not word.lefts:
            if word.lemma in get_word_class("count_nouns"):
                return False
        elif word.dep == "nsubj" and (word.tag == "NNS" or word.lemma in ("they", "we")):
            verb = next(
                (child for child in word.head.children if child.dep in ("aux", "cop")), word.head
            )
            if verb.tag == "VBZ":
                return False
    return True


def collect_sentences(corpora: Path) -> dict[str, list[str]]:
    """Return each source's filtered sentences, without duplicates of earlier sources."""
    seen: set[str] = set()
    sentences_by_source: dict[str, list[str]] = {}
    for name, source in SOURCES.items():
        sentences_by_source[name] = []
        for text in dict.fromkeys(" ".join(text.split()) for text in source.read(corpora)):
            if (key := re.sub(r"\W+", "", text.lower())) not in seen and passes_surface_filters(
                text
            ):
                seen.add(key)
                sentences_by_source[name].append(text)
    edited = (
        text
        for name in sentences_by_source
        if SOURCES[name].is_edited
        for text in sentences_by_source[name]
    )
    known, parser = build_known_words(corpora, edited), dunnock.load("en", threads=1)
    for name, source in SOURCES.items():
        texts = [
            text
            for text in sentences_by_source[name]
            if all(word in known for word in find_words(text) if word.islower())
        ]
        if not source.is_edited:
            texts = [text for text in texts if _starts_with_known_word(text, known)]
            texts = [doc.text for doc in parser.pipe(texts, sentences=True) if is_well_formed(doc)]
        sentences_by_source[name] = texts
    return sentences_by_source


def _starts_with_known_word(text: str, known: set[str]) -> bool:
    first = find_words(text)[0].lower()
    return first in known or first.partition("'")[0] == "i"


def main() -> None:
    parser = argparse.ArgumentParser(description="Collect clean, openly licensed English.")
    parser.add_argument("nltk_data", type=Path, help="The directory that contains corpora/.")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    corpora = arguments.nltk_data / "corpora"
    if not (corpora / "framenet_v17" / "lu").is_dir():
        parser.error(f"{corpora} has no framenet_v17/lu. Set nltk_data to the unpacked directory.")
    try:
        check_output(arguments.output, [])
        sentences_by_source = collect_sentences(corpora)
    except DunnockError as error:
        parser.error(str(error))
    sentences = [text for texts in sentences_by_source.values() for text in texts]
    random.Random(SEED).shuffle(sentences)
    with atomic_write(arguments.output) as stream:
        stream.write("".join(f"{text}\n" for text in sentences).encode())
    print("| Source | Licence | Credit | Sentences | Words |\n| --- | --- | --- | --- | --- |")
    for name, texts in sentences_by_source.items():
        source, words = SOURCES[name], sum(text.count(" ") + 1 for text in texts)
        print(f"| {name} | {source.licence} | {source.credit} | {len(texts):,} | {words:,} |")


if __name__ == "__main__":
    main()
