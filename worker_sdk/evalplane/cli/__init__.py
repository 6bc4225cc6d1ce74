"""The command line. Each noun is a module of `commands`, imported only when it is named."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from evalplane.cli import exit_codes
from evalplane.cli.terminal import tell
from evalplane.errors import EvalplaneError

COMMANDS = {
    "demo": "See a good change go live and a bad one rejected.",
    "serve": "Run a server.",
    "console": "Print a link that signs you in to the web console.",
    "dataset": "Import, read and export items.",
    "version": "Register and read a subject's versions.",
    "worker": "Serve runs with your function, or list workers.",
    "conformance": "Check a worker against the lease protocol.",
    "experiment": "Compare two versions on a dataset.",
    "suite": "Grade what an agent builds.",
    "propose": "Ask for a change to go live, on evidence.",
    "proposal": "Read, follow and decide proposals.",
    "review": "Have a model turn failures into a proposal.",
    "policy": "Set what evidence a proposal needs.",
    "trace": "Read traces, and turn one into an item.",
    "feedback": "Rate sessions and traces, or read the ratings.",
    "price": "Override what a model costs.",
    "subject": "List what is versioned.",
    "webhook": "Tell other systems what becomes of proposals.",
    "key": "Create and revoke keys.",
    "project": "Create a project, or see which is yours.",
    "audit": "Read the audit log.",
    "prune": "Delete old records that no decision rests on.",
    "database": "Back up, restore, or move to PostgreSQL.",
}


def main() -> NoReturn:
    # Being told to end is Ctrl-C by other means: drain, clean up, say how to go on.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        # Else the interpreter's own last flush would fail too, aloud.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Carry out a command line and return its exit code."""
    try:
        _app(arguments[0] if arguments else None)(arguments, prog_name="evalplane")
    except SystemExit as ending:
        return int(ending.code or exit_codes.DONE)
    except KeyboardInterrupt:
        return exit_codes.INTERRUPTED
    except Exception as error:
        if os.environ.get("EVALPLANE_DEBUG"):
            raise
        with contextlib.suppress(BrokenPipeError):
            tell(f"error: {_in_words(error)}")
        return exit_codes.ERROR
    return exit_codes.DONE


def _in_words(error: Exception) -> str:
    if isinstance(error, EvalplaneError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error} (EVALPLANE_DEBUG=1 shows where)"


def _app(chosen: str | None) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, summary in COMMANDS.items():
        if name != chosen:
            app.command(name, help=summary)(lambda: None)
            continue
        module = import_module(f"evalplane.cli.commands.{name}")
        if hasattr(module, "verbs"):
            app.add_typer(module.verbs, name=name, help=summary, no_args_is_help=True)
        else:
            app.command(name)(module.command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("evalplane"))
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Decides whether a change to an LLM agent goes live. Start with `evalplane demo`."""
