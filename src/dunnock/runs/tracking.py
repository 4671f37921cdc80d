"""Log a run's metrics to MLflow and the other trackers that Accelerate supports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from dunnock.core.errors import (
    SettingsError,
    format_install_command,
    format_suggestion,
    require_modules,
)
from dunnock.core.messages import log
from dunnock.core.settings import flatten_settings

MetricsLogger = Callable[[Mapping[str, Any], int], None]


def check_trackers(names: Sequence[str]) -> None:
    if not names:
        return
    require_modules("accelerate", extra="train", purpose="track (--track)")
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise SettingsError(
                f"There is no tracker {name!r}. {format_suggestion(name, LOGGER_TYPE_TO_CLASS)}"
            )
        if name not in map(str, get_available_trackers()):
            raise SettingsError(
                f"track={name!r} (--track {name}) requires its package. Run: "
                f"{format_install_command(name)}"
            )


@contextmanager
def open_trackers(
    names: Sequence[str], run_directory: Path, record: Mapping[str, Any]
) -> Iterator[MetricsLogger]:
    """Yield a function that logs metrics at a step. Trackers never receive training text."""
    with ExitStack() as stack:
        trackers = [
            stack.enter_context(_start_tracker(name, run_directory, record)) for name in names
        ]

        def log_metrics(metrics: Mapping[str, Any], step: int) -> None:
            numeric_metrics = {
                key: value for key, value in metrics.items() if isinstance(value, int | float)
            }
            for tracker in list(trackers):
                try:
                    tracker.log(numeric_metrics, step=step)
                # A tracker failure must not stop training.
                except Exception as error:
                    log.warning("Logging to %s stopped after an error: %s", tracker.name, error)
                    trackers.remove(tracker)

        yield log_metrics


@contextmanager
def _start_tracker(name: str, run_directory: Path, record: Mapping[str, Any]) -> Iterator[Any]:
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS

    tracker_class: Any = LOGGER_TYPE_TO_CLASS[name]
    configuration = {key: record[key] for key in ("task", "preset", "seed")} | dict(
        flatten_settings(record["settings"])
    )
    try:
        arguments = [str(run_directory)] if tracker_class.requires_logging_directory else []
        keywords = {"run_name": run_directory.name} if name == "mlflow" else {}
        tracker = tracker_class(f"dunnock-{record['task']}", *arguments, **keywords)
        tracker.start()
        tracker.store_init_configuration(
            {
                key: value if isinstance(value, int | float) else str(value)
                for key, value in configuration.items()
            }
        )
    except Exception as error:  # Each tracker raises its own exception types.
        raise SettingsError(f"Cannot log to {name}: {error}") from None
    try:
        yield tracker
    except BaseException:
        if name == "mlflow":  # Accelerate would mark the run as finished.
            with suppress(Exception):
                import_module(name).end_run("FAILED")
        raise
    finally:
        try:
            tracker.finish()
        except Exception as error:
            log.warning("The run could not be closed in %s: %s", name, error)
