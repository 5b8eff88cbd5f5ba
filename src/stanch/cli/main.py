"""Registers the commands, and turns an expected failure into one line and an exit code."""

import os
import signal
import sys
from typing import Annotated

import typer

from stanch.cli import attach, compare, demo, export, fix, report, run, top, watch
from stanch.errors import BAD_INPUT, StanchError
from stanch.report.stderr import Log

app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
for takes_a_job in (run.run, fix.fix):
    app.command(context_settings={"allow_interspersed_args": False})(takes_a_job)
for command in (
    attach.attach,
    report.report,
    top.top,
    watch.watch,
    compare.compare,
    export.export,
    demo.demo,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """A memory doctor for long-running training. Start with: stanch run train.py"""
    if version:
        from importlib import metadata

        print(f"stanch {metadata.version('stanch')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
    # These commands have to clean up on Ctrl-C. The others end at once, or set their own handler.
    is_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    if context.invoked_subcommand in ("fix", "export", "top") and not is_ignored:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def run_command() -> None:
    log = Log()
    try:
        code = app(prog_name="stanch", standalone_mode=False)
    except StanchError as error:
        log.say(str(error))
        code = error.exit_code
    except MemoryError:
        log.say("stanch itself ran out of memory; allow it more, as with a higher ulimit -v")
        code = BAD_INPUT
    except BrokenPipeError:  # The reader has left, as after `| head`.
        os._exit(128 + signal.SIGPIPE)
    except Exception as error:
        # typer does not export the base class of its usage errors.
        if not hasattr(error, "format_message"):
            raise
        log.say(error.format_message())
        code = BAD_INPUT
    log.flush()
    if sys.stderr is not None and not sys.stderr.closed:
        try:
            sys.stderr.flush()
        except OSError:  # In a normal exit, Python would replace the job's exit code with 120.
            os._exit(code or 0)
    sys.exit(code)
