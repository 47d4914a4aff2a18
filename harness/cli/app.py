"""The `harness` program: gathers the commands and turns errors into exit statuses."""

import importlib
import pkgutil
import signal
import sys

import typer

from harness.cli import commands
from harness.errors import Exit, InputError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Benchmark ONNX models and find out which commit made one slower, bigger or wrong.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    return app


def main() -> None:
    # CI cancels a job this way. Unwinding stops child processes and removes temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        build_app()(prog_name="harness")
    except (InputError, OSError) as error:
        print(f"error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(Exit.BAD_INPUT if isinstance(error, InputError) else Exit.FAILED_WORK)
    except Exception as error:
        # Python's own status for this is 1, which would read as a regression.
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(Exit.FAILED_WORK)
