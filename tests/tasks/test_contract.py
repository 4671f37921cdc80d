"""Contract tests for every task and preset."""

import gc
import json
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest
import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import EDGE_CASE_TEXTS, assert_valid_result

import dunnock
from dunnock.tasks.task import TASKS

PRESETS = [(task, preset) for task in samples.DATA for preset in TASKS[task]().presets.paths]


@pytest.fixture(params=PRESETS, ids="-".join)
def path(request, get_model_path):
    return get_model_path(*request.param)


@pytest.fixture
def model(path):
    return dunnock.load(path, threads=1)


@pytest.fixture(params=samples.DATA)
def fast_model(request, get_model_path):
    return dunnock.load(get_model_path(request.param), threads=2)


def get_typical_texts(model):
    return samples.generate_texts(model.task, 60, seed=1)


def to_records(results):
    return [result.record() for result in results]


def test_model_learns_the_synthetic_data(model):
    assert samples.compute_test_score(model) > 0.9


def test_saving_and_pickling_change_nothing(model, path, tmp_path):
    model.save("copy.dunnock")
    assert (tmp_path / "copy.dunnock").read_bytes() == path.read_bytes()
    copy = pickle.loads(pickle.dumps(model))
    assert list(copy.pipe(get_typical_texts(model))) == list(model.pipe(get_typical_texts(model)))


def test_prediction_is_independent_of_its_batch(model, path):
    texts = [*EDGE_CASE_TEXTS, *get_typical_texts(model)]
    expected = [model(text) for text in texts]
    for result, text in zip(expected, texts, strict=True):
        assert_valid_result(result, text)
    assert list(model.pipe(texts)) == expected
    batched = list(dunnock.load(path, threads=2).pipe(["to Oslo parcel. " * 3000, *texts] * 2))
    assert batched[-len(texts) :] == expected


@pytest.mark.parametrize("task", samples.DATA)
def test_any_string_gets_a_valid_result(get_model_path, task):
    model = dunnock.load(get_model_path(task))

    @settings(max_examples=150)
    @given(st.lists(st.text(st.characters()) | st.sampled_from(["to New York", " "])).map("".join))
    def check(text):
        assert_valid_result(model(text), text)

    check()


def test_the_command_line_agrees_with_python(fast_model, cli, tmp_path):
    fast_model.save("model.dunnock")
    (tmp_path / "in.jsonl").write_text(
        "".join(json.dumps({"text": text}) + "\n" for text in EDGE_CASE_TEXTS)
    )
    result = cli("predict", "model.dunnock", "in.jsonl")
    assert list(map(json.loads, result.out.split("\n")[:-1])) == to_records(
        fast_model.pipe(EDGE_CASE_TEXTS)
    )
    (tmp_path / "in.txt").write_text(
        "\n".join(texts := [*EDGE_CASE_TEXTS[3:5], "", *EDGE_CASE_TEXTS[-3:]])
    )
    result = cli("predict", "model.dunnock", "in.txt")
    assert list(map(json.loads, result.out.split("\n")[:-1])) == to_records(fast_model.pipe(texts))


def test_minimal_install_gives_the_same_predictions(get_model_path):
    """No PyTorch, no network access, and no writable directory."""
    code = """if True:
        import json, socket, sys, tempfile
        absent = ["torch", "onnx", "safetensors", "scipy", "transformers"]
        sys.modules.update(dict.fromkeys(absent))
        def refuse(*args, **kwargs): raise PermissionError
        socket.socket.connect = tempfile.TemporaryFile = refuse
        import dunnock
        from dunnock.text.pretokenizer import find_pretokens
        assert find_pretokens.stats.cache_path is None
        print(json.dumps([dunnock.load(p)("my parcel to Oslo").record() for p in sys.argv[1:]]))
        try: dunnock.train("classify", [])
        except dunnock.DunnockError as error: print(repr(error))
    """
    paths = [get_model_path(*preset) for preset in PRESETS]
    predictions, error_message = samples.run_python(code, *paths).splitlines()
    assert json.loads(predictions) == [
        dunnock.load(model_file)("my parcel to Oslo").record() for model_file in paths
    ]
    assert "the extra [train]" in error_message


def test_threads_can_share_a_model(fast_model):
    texts = get_typical_texts(fast_model) * 5
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fast_model, texts)) == list(fast_model.pipe(texts))


def send_predictions(model, texts, queue):
    queue.put(list(model.pipe(texts)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_used_model_works_in_a_child_process(fast_model, method):
    expected = list(fast_model.pipe(get_typical_texts(fast_model)))
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map_async(fast_model, get_typical_texts(fast_model), 60).get(60) == expected


def test_a_model_inherited_by_fork_works(fast_model):
    expected, context = (
        list(fast_model.pipe(get_typical_texts(fast_model))),
        multiprocessing.get_context("fork"),
    )
    queue = context.Queue()
    context.Process(
        target=send_predictions,
        args=(fast_model, get_typical_texts(fast_model), queue),
        daemon=True,
    ).start()
    assert queue.get(timeout=60) == expected


@pytest.mark.parametrize("filler", ["this is very good. ", "this is very good ", "x"])
def test_a_huge_text_is_read_to_its_end_in_linear_memory(fast_model, filler):
    def measure_peak_memory(size):
        text = f"{filler * (size // len(filler))} to Oslo refund invoice"
        text += {"translate": " @last", "correct": ".\nmy parcel is very good."}.get(
            fast_model.task, ""
        )
        tracemalloc.start()
        result = fast_model(text)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        if fast_model.task == "classify":
            assert result.score != fast_model(text[:-7]).score
        elif fast_model.task == "vectors":
            assert result.vector.tolist() != fast_model(text[:-7]).vector.tolist()
        elif fast_model.task == "translate":
            assert "@last" in result.translation[-200:]
        elif fast_model.task == "correct":
            assert result.corrected.endswith("\nMy parcel is very good.")
        elif fast_model.task == "lm":
            assert result.log_prob < -size / 20
        elif fast_model.task == "tag":
            assert (result.spans[-1].start, result.spans[-1].text) == (len(text) - 19, "Oslo")
        else:
            assert result[-1].end == len(text)
        return peak_bytes

    size = 50_000 if fast_model.task in samples.LABELLING else 5000
    assert measure_peak_memory(10 * size) < 11 * measure_peak_memory(size)


@pytest.mark.parametrize("task", samples.DATA)
def test_memory_does_not_grow_with_unseen_words(get_model_path, task, monkeypatch):
    # So that the cache fills quickly.
    monkeypatch.setattr("dunnock.tasks.parse.lexicon.CACHE_SIZE", 100)
    monkeypatch.setattr("dunnock.tasks.correct.lexicon.CACHE_SIZE", 100)
    loaded = dunnock.load(get_model_path(task), threads=2)
    texts = (" ".join(map(str, range(start, start + 100))) for start in count(0, 100))
    tracemalloc.start()
    allocated, text_count = [], 1000 if task in samples.LABELLING else 60
    for _ in range(2):
        assert (
            sum(1 for _ in islice(loaded.pipe(islice(texts, text_count)), text_count)) == text_count
        )
        gc.collect()
        allocated.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert allocated[1] - allocated[0] < 100_000  # A retained word takes at least 50 bytes.


@pytest.mark.parametrize("invalid", [None, 3, b"bytes", ["a", "list"]])
def test_non_string_input_is_rejected(fast_model, invalid):
    with pytest.raises(dunnock.DataError, match="must be a string"):
        fast_model(invalid)
    with pytest.raises(dunnock.DataError, match="must be a string"):
        list(fast_model.pipe(["fine", invalid]))
    with pytest.raises(dunnock.DataError, match="many texts"):
        fast_model.pipe("one text")


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_min_score_only_drops_predictions(get_model_path, task):
    loaded = dunnock.load(get_model_path(task))
    texts = [*EDGE_CASE_TEXTS, *get_typical_texts(loaded), "to zzz", "on Qq Oslo"]
    for plain, strict in zip(loaded.pipe(texts), loaded.pipe(texts, min_score=0.9), strict=True):
        if loaded.task == "tag":
            assert strict.spans == [span for span in plain.spans if span.score >= 0.9]
        else:
            assert strict.label == (plain.label if plain.score >= 0.9 else None)


def test_prediction_leaves_no_arrays_in_reference_cycles(fast_model):
    """The CLI rarely runs the garbage collector, so arrays in cycles would accumulate."""
    texts = get_typical_texts(fast_model)
    list(fast_model.pipe(texts))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        list(fast_model.pipe(text + " a" for text in texts))
        gc.collect()
        referent_types = [type(x) for x in gc.get_referents(*gc.garbage)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert np.ndarray not in referent_types
