"""A short, seeded run of the fuzz targets of `make fuzz`."""

import random
from urllib.parse import urlencode

import pytest
from fuzz import models, patterns, readers
from fuzz.mutations import mutate_bytes
from servers import run_server

import dunnock


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")  # From `re`.
@pytest.mark.parametrize("target", [readers, patterns], ids=["readers", "patterns"])
def test_mutated_input_is_accepted_or_rejected(target, tmp_path):
    rng, seeds = random.Random(0), target.get_seeds()
    for _ in range(1500):
        target.check_input(mutate_bytes(rng.choice(seeds), rng), tmp_path)


@pytest.mark.parametrize(
    "model_index", range(len(models.STORED)), ids=lambda n: models.STORED[n].stem
)
def test_mutated_model_predicts_or_is_rejected(model_index, tmp_path):
    for seed in range(12):
        models.check_input(bytes([model_index, seed]), tmp_path)


def test_mutated_request_causes_no_server_error():
    path = next(path for path in models.STORED if path.stem == "format-1-correct-fast")
    body = b'{"texts": ["He go."], "min_score": 0.5, "ignore": ["go"], "typing": true}'
    annotated = b'{"annotation": [{"text": "He go"}, {"markup": "<p>", "interpretAs": " "}]}'
    rng = random.Random(0)
    with run_server({"m": dunnock.load(path, threads=1)}) as client:
        for _ in range(100):
            form = urlencode({"language": "auto", "data": mutate_bytes(annotated, rng)})
            for route, content in (
                ("/v1/models/m/predict", mutate_bytes(body, rng)),
                ("/v2/check", form),
            ):
                assert client.post(route, content=content).status_code < 500, content
