"""Serve the stored models on a free local port, and fuzz the server from its OpenAPI schema."""

import subprocess
import sys
from pathlib import Path

from fuzz.models import STORED
from servers import run_server, wait_until

import dunnock

models = {path.stem: dunnock.load(path, threads=1) for path in STORED}
program = Path(sys.executable).absolute().with_name("schemathesis")
settings = Path(__file__).absolute().with_name("schemathesis.toml")
with run_server(models, wait=False) as client:
    wait_until(lambda: client.get("/ready").is_success, 900)  # The first time, kernels compile.
    address = str(client.base_url.join("/openapi.json"))
    command = [program, "--config-file", settings, "run", address, *sys.argv[1:]]
    status = subprocess.call(command, cwd="build/fuzz")
sys.exit(status)
