"""The command line: arguments in, text out. Each command has a module of its own."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

from downslope import __version__
from downslope.cli import compare, compiling, explore, export, fit, minimize, predict, score
from downslope.cli.options import StrictCommand, listed_by_heading
from downslope.cli.output import BAD_INPUT, INTERRUPTED, tell
from downslope.dialect import as_flag, speaking
from downslope.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
_SETTINGS: dict[Callable[..., None], dict[str, Any]] = {
    fit.fit: {"cls": listed_by_heading(fit.OPTIONS | fit.OUTPUT)},
    predict.predict: {},
    score.score: {},
    compare.compare: {},
    export.export: {},
    minimize.minimize: {"context_settings": minimize.PARSING},
    explore.explore: {},
    compiling.compile: {},
}
for command, settings in _SETTINGS.items():  # left to itself, the list of commands cuts each sentence short
    app.command(short_help=f"{(command.__doc__ or '').partition('.')[0]}.", **{"cls": StrictCommand, **settings})(
        command
    )


def _show_version(asked: bool) -> None:
    if asked:
        print(f"downslope {__version__}")
        raise typer.Exit


@app.callback()
def _downslope(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Fit models by gradient descent, with nothing to tune and no silent wrong answer."""


class _Stopped(BaseException):
    """Unwinds like KeyboardInterrupt, which Typer would swallow without a word."""


def _stop(number: int, frame: object) -> None:
    raise _Stopped


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a name that the terminal's encoding lacks is no failure
    # Loading libraries makes many objects and no garbage, so search for it seldom, and not at all on the way out.
    gc.set_threshold(100_000, 20)
    atexit.register(gc.freeze)
    stops = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        stops.append(signal.SIGHUP)
    handlers = {number: signal.signal(number, _stop) for number in stops}
    try:
        with speaking(as_flag):
            app(arguments, prog_name="downslope")
    except InputError as error:
        tell(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except (_Stopped, KeyboardInterrupt):
        with suppress(OSError):  # the terminal may be gone
            tell("Interrupted. No file was left half written.")
        sys.exit(INTERRUPTED)
    except (OSError, MemoryError) as error:
        reason = (error.strerror or error) if isinstance(error, OSError) else "There is not enough memory"
        tell(f"Error: {reason}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries the same output again as it exits
        sys.exit(BAD_INPUT)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
