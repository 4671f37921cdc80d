"""Put capitals and punctuation back into transcripts, having learned from any edited text."""

import re
from dataclasses import dataclass, replace
from itertools import groupby

from dunnock.formats.examples import LabelledSpan, TaggedText
from dunnock.formats.unlabelled import read_raw
from dunnock.runtime.model import Model
from dunnock.tasks.tag.predictor import Tagger, Tagging
from dunnock.tasks.tag.task import Tag


def read_subtitles(file, options):
    """A cue of a SubRip file is its number, its times and its text, and ends at an empty line."""
    for is_cue, lines in groupby(file.lines(), lambda line: bool(line[1].strip())):
        if is_cue:
            (number, _), *others = lines
            rest = [line for _, line in others]
            if rest and "-->" in rest[0]:
                yield number, {"time": rest[0], "text": " ".join(rest[1:])}
            else:
                yield number, file.error(number, "this cue has no times. Add START --> END.")


def as_spoken(example):
    """Strip a text bare. Each word's label says what it lost, as in "Capital?" or ","."""
    text, spans = "", []
    for word, mark in re.findall(r"(\w+(?:['’.,:-]\w+)*)([.,?!]?)", example.text):
        if label := "Capital" * word[0].isupper() + mark:
            spans.append(LabelledSpan(len(text), len(text + word.lower()), label))
        text += word.lower() + " "
    return TaggedText(text.rstrip(), example.place, example.group, tuple(spans))


@dataclass(slots=True)
class Punctuated(Tagging):
    def line(self):
        parts, done = [], 0
        for start, end, label, word, _ in self.spans:
            word = word[0].upper() + word[1:] if label.startswith("Capital") else word
            parts += [self.text[done:start], word, label.removeprefix("Capital")]
            done = end
        return "".join([*parts, self.text[done:]])

    def record(self):
        return {"text": self.text, "punctuated": self.line()}


class Punctuator(Model):
    Options = Tagger.Options

    def prepare(self):
        self.tagger = Tagger(self.file, graph=self.graph)

    def predict(self, texts, options):
        return [Punctuated(own.text, own.spans) for own in self.tagger.predict(texts, options)]


class Punctuate(Tag):
    """The tagger's presets, training, export and scores come with it."""

    model = Punctuator
    cascade = None

    def read(self, source, options, remembered):
        reading = read_raw(source, options, remembered)
        return replace(reading, examples=[e for e in map(as_spoken, reading.examples) if e.text])
