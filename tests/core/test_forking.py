"""A child can predict, whatever another thread was doing when the process forked."""

from pathlib import Path

import pytest
import samples

MODEL_PATH = Path(__file__).parent.parent / "stored" / "format-1-classify-han.dunnock"

# The worker blocks inside `hold_lock` until the fork is due, and the child needs the same lock.
PROGRAM = """
import os, signal, sys, threading, time
from dunnock import load

entered, forking, plugin_lock = threading.Event(), threading.Event(), threading.Lock()

def hold_lock(lock):
    with lock:
        entered.set()
        forking.wait()
        time.sleep(0.2)

def patch_predict(action):
    model = load(sys.argv[1], threads=2)
    predict = model.predict
    model.predict = lambda texts, options: action() or predict(texts, options)
    return model

{setup}

worker = threading.Thread(target=work)
worker.start()
entered.wait()
forking.set()
if not (child := os.fork()):
    signal.alarm(120)
    work()
    os._exit(0)
worker.join()
print(os.waitpid(child, 0)[1])
"""
SETUPS = {
    "call": """
model = patch_predict(lambda: hold_lock(plugin_lock))
work = lambda: model("my parcel")
""",
    "pipe": """
model = patch_predict(lambda: hold_lock(plugin_lock))
work = lambda: list(model.pipe(["my parcel"] * 200))
""",
    "nested_thread": """
inner_model = load(sys.argv[1])
def predict_in_new_thread():
    hold_lock(plugin_lock)
    thread = threading.Thread(target=inner_model, args=["my parcel"])
    thread.start()
    thread.join()
model = patch_predict(predict_in_new_thread)
work = lambda: model("my parcel")
""",
    "compiler": """
import dunnock.core.jit
from numba.core.compiler_lock import global_compiler_lock
work = lambda: hold_lock(global_compiler_lock)
""",
    "import": """
def block_in_import(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime.") and not entered.is_set():
        hold_lock(threading.Lock())
sys.addaudithook(block_in_import)
work = lambda: load(sys.argv[1])("my parcel")
""",
}


@pytest.mark.parametrize("scenario", SETUPS)
def test_fork_waits_for_other_threads(scenario):
    program = PROGRAM.format(setup=SETUPS[scenario])
    assert samples.run_python(program, MODEL_PATH) == "0\n"
