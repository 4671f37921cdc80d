import encoders
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import EDGE_CASE_TEXTS

from dunnock.config.task_settings import PretrainedSettings
from dunnock.text import subwords
from dunnock.text.language import is_english
from dunnock.text.pretokenizer import pretokenize
from dunnock.text.ranges import split_overlapping_windows
from dunnock.text.sentences import mask_sentence_starts
from dunnock.training.encoders import describe_encoder

TOKENIZER_TYPES = ["wordpiece", "bytes"]


def create_tokenizer(tokenizer_type, window=16):
    pretrained_settings = PretrainedSettings(
        model=encoders.get_model_directory(tokenizer_kind=tokenizer_type), window=window
    )
    return subwords.SubwordTokenizer(describe_encoder(pretrained_settings))


@pytest.mark.parametrize("tokenizer_type", TOKENIZER_TYPES)
def test_inputs_match_the_transformers_tokenizer(tokenizer_type):
    texts = ["My parcel isn't here", "", "to Hà Nội 🙂"]
    tokenizer = create_tokenizer(tokenizer_type, window=64)
    ids, offsets, _, _ = tokenizer.tokenize(texts)
    rows = tokenizer.build_inputs(ids, offsets[:-1], np.diff(offsets))
    reference = encoders.build_tokenizer(tokenizer_type)(
        [f" {text}".rstrip() for text in texts], padding=True
    )
    assert rows["subwords"].tolist() == reference["input_ids"]
    assert rows["attended"].tolist() == reference["attention_mask"]


@pytest.mark.parametrize("tokenizer_type", TOKENIZER_TYPES)
def test_special_tokens_in_user_input_are_plain_text(tokenizer_type):
    assert create_tokenizer(tokenizer_type).tokenize(["[SEP] [PAD] [CLS]"]).ids.min() >= len(
        encoders.SPECIAL_TOKENS
    )


@pytest.mark.parametrize("tokenizer_type", TOKENIZER_TYPES)
def test_chunked_tokenization_matches_unchunked(tokenizer_type, monkeypatch):
    texts = ["my parcel isn't in Oslo. " * 30, "x"]
    unchunked = create_tokenizer(tokenizer_type).tokenize(texts)
    monkeypatch.setattr(subwords, "CHUNK_LENGTH", 40)
    assert all(
        map(
            np.array_equal, unchunked, create_tokenizer(tokenizer_type).tokenize(texts), strict=True
        )
    )


@pytest.mark.parametrize("tokenizer_type", TOKENIZER_TYPES)
def test_each_pretoken_maps_to_its_first_overlapping_subword(tokenizer_type):
    tokenizer, reference = (
        create_tokenizer(tokenizer_type),
        encoders.build_tokenizer(tokenizer_type),
    )
    words = st.sampled_from(["parcel", "don't", "Oslo", "x1y", " ", " ", "\n", "🙂", ".", "Hà"])

    @settings(max_examples=60)
    @given(
        st.lists(st.lists(words, max_size=30).map(lambda items: "a " + " ".join(items)), min_size=1)
    )
    def check_alignment(texts):
        pretokens, expected = pretokenize(texts), []
        for text in texts:
            encoding = reference(f" {text}", add_special_tokens=False, return_offsets_mapping=True)
            ends = [end - 1 for _, end in encoding["offset_mapping"]]
            expected += [
                next(i for i, end in zip(encoding["input_ids"], ends, strict=True) if end > start)
                for start in pretokenize([text]).starts
            ]
        starts, lengths = pretokens.offsets[:-1], np.diff(pretokens.offsets)
        inputs = tokenizer.build_pretoken_inputs(tokenizer.align(texts, pretokens), starts, lengths)
        mask = np.arange(lengths.max()) < lengths[:, None]
        assert inputs["subwords"].ravel()[inputs["places"][mask]].tolist() == expected
        assert inputs["subwords"].shape[1] <= 16

    check_alignment()


@pytest.mark.parametrize("tokenizer_type", TOKENIZER_TYPES)
def test_subword_inputs_are_batch_independent(tokenizer_type):
    def build_inputs(texts, index):
        pretokens = pretokenize(texts)
        first, end = pretokens.offsets[index : index + 2]
        ranges = np.array([first]), np.array([end - first])
        inputs = tokenizer.build_pretoken_inputs(tokenizer.align(texts, pretokens), *ranges)
        return {name: array.tolist() for name, array in inputs.items()}

    tokenizer, texts = (
        create_tokenizer(tokenizer_type),
        [*EDGE_CASE_TEXTS, "\ufffd", "a \ufffd", "x" * 90, " " * 50 + "y"],
    )
    for index, text in enumerate(texts):
        if len(pretokenize([text]).hashes):
            assert build_inputs(texts, index) == build_inputs([text], 0)


@given(st.lists(st.integers(0, 60), min_size=1), st.integers(5, 20))
def test_windows_overlap_and_their_cores_tile_each_range(lengths, size):
    lengths = np.array(lengths)
    range_starts = 100 * np.arange(len(lengths))
    windows = split_overlapping_windows(range_starts, lengths, size, margin=2)
    assert windows.lengths.max() <= size
    for index, (first, end) in enumerate(zip(range_starts, range_starts + lengths, strict=True)):
        _, starts, sizes, core_starts = (
            column[windows.sequence_indices == index] for column in windows
        )
        assert core_starts[0] == first
        assert (len(core_starts) == 1) == (end - first <= size)
        assert starts.tolist() == np.maximum(core_starts - 2, first).tolist()
        assert (starts + sizes).tolist() == np.minimum(
            np.r_[core_starts[1:], end] + 2, end
        ).tolist()


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["I have not had the parcel that you sent to me last week"], True),
        (["where is it", "my refund", "reset password"], True),
        (["Ik heb het pakket dat u vorige week stuurde niet ontvangen"], False),
        (["Ik weet niet of het pakket van vorige week er al is"], False),
        (["Ich habe das Paket von letzter Woche noch nicht bekommen"], False),
        (["I have not had the parcel that you sent", "上周寄出的包裹我还没有收到"], False),
        (["rechnung", "paket"], False),
    ],
)
def test_only_unambiguous_english_is_detected(texts, expected):
    assert is_english(texts * 20) == expected


def test_sentence_boundaries_never_split_a_name():
    text = "We met Prof. Ada in St. Louis, e.g. Mondays. Then it rained! Really? yes. J. Doe left."
    pretokens = pretokenize([text])
    sentence_starts = pretokens.starts[mask_sentence_starts(pretokens)]
    assert [text[start:].split()[0] for start in sentence_starts] == ["Then", "Really?", "J."]
