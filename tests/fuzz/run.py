"""python -m fuzz.run TARGET [LIBFUZZER OPTION]..., with tests/ on the path. See `make fuzz`."""

import importlib
import logging
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris
from fuzz.mutations import mutate_bytes

# Excludes modules with kernels, which Numba cannot compile once they are instrumented.
INSTRUMENTED_MODULES = ["dunnock.formats", "dunnock.matching", "dunnock.runtime.model_file"]


def mutate(data, max_bytes, seed):
    if seed % 4 == 0:
        return atheris.Mutate(data, max_bytes)
    return mutate_bytes(data, random.Random(seed))[:max_bytes]


name, *options = sys.argv[1:]
with atheris.instrument_imports(include=INSTRUMENTED_MODULES):
    importlib.import_module("dunnock.runtime.model_file")
    target = importlib.import_module(f"fuzz.{name}")
corpus = Path("build/fuzz", name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.get_seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)
logging.disable()
check = partial(target.check_input, directory=Path(tempfile.mkdtemp(dir=corpus.parent)))
arguments = [sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", "-max_len=8000", *options]
atheris.Setup(arguments, check, custom_mutator=mutate)
atheris.Fuzz()
