"""Connect to Ray: an existing cluster, or a private one that listens only on loopback."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dunnock.core.errors import SettingsError, require_modules
from dunnock.runtime.threads import resolve_thread_count

STORE_BYTES_PER_WORKER = 2**27
_LOGGING_OPTIONS: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connect_to_ray(workers: int | None = None) -> Iterator[int]:
    """Yield the worker count: `workers`, limited to the cluster's CPU count."""
    require_modules("ray", "pyarrow", "pandas", extra="ray", purpose="--ray")
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            # Ray's core logs a spurious error when Ray Data starts an actor.
            level = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
            stack.enter_context(patch.dict(os.environ, RAY_BACKEND_LOG_LEVEL=level))
            address = os.environ.get("RAY_ADDRESS", "")
            is_local = address in ("", "local")
            stack.enter_context(
                _start_local_cluster(resolve_thread_count(workers))
                if is_local
                else _join_cluster(address)
            )
        cpu_count = max(int(ray.cluster_resources().get("CPU", 0)), 1)
        yield cpu_count if workers is None else min(resolve_thread_count(workers), cpu_count)


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    import ray

    if address.startswith("ray://"):
        raise SettingsError(
            "Ray Data does not work through a ray:// address. Run this on one of the cluster's "
            "machines, with RAY_ADDRESS=auto."
        )
    try:
        ray.init(address, **_LOGGING_OPTIONS)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise SettingsError(
            f"Cannot join the Ray cluster at RAY_ADDRESS={address} "
            f"({str(error).splitlines()[0]}). Correct the variable, or unset it to use this "
            "machine."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _start_local_cluster(cpu_count: int) -> Iterator[None]:
    import ray
    from ray._private import ray_constants

    home_variables = {name: str(Path.home()) for name in ("HOME", "USERPROFILE")}
    environment = {
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this applies on Linux too. Ray then binds to loopback, and does not
        # detect its IP address from the route to a public host.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Any local user can connect to loopback, and Ray executes the code that it receives.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # Prestarted workers would have the wrong HOME, and stay unused.
        "RAY_enable_worker_prestart": "0",
        "PYTHONUSERBASE": site.getuserbase(),
    }
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as temporary_home,
        patch.dict(os.environ, environment),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # It was read on import.
    ):
        # Even with usage statistics off, Ray queries cloud metadata endpoints unless this file is
        # in the home directory. So its processes get a temporary HOME that contains it.
        Path(temporary_home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        try:
            with patch.dict(os.environ, dict.fromkeys(home_variables, temporary_home)):
                ray.init(
                    "local",
                    num_cpus=cpu_count,
                    num_gpus=0,
                    resources={"TPU": 0},  # TPU detection would query metadata too.
                    object_store_memory=STORE_BYTES_PER_WORKER * cpu_count,
                    include_dashboard=False,
                    runtime_env={"env_vars": home_variables},
                    **_LOGGING_OPTIONS,
                )
            yield
        finally:
            ray.shutdown()
