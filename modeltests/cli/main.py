"""The `modeltests` command: pick a subcommand, and turn errors into messages and exit codes."""

try:
    import argparse
    import gc
    import importlib
    import logging
    import signal
    import sys
    from collections.abc import Sequence

    from modeltests.common.activity import breaking_silence, say
    from modeltests.common.errors import Interrupted, UserError, machine_error
    from modeltests.common.signals import end_with_parent, raise_on_signals, uninterrupted
    from modeltests.common.streams import guard_streams
    from modeltests.common.text import printable, without_credentials
    from modeltests.common.version import __version__
except KeyboardInterrupt:  # Ctrl-C, before there is a handler for it
    raise SystemExit(130) from None

# A command's module is imported only when it runs. It holds the `options.Command`, as NAME_command.
COMMANDS = {
    "run": ("run", "check accuracy, then measure performance"),
    "list": ("preparation", "show what a run would do, and under which tolerances"),
    "doctor": ("preparation", "show which targets work here, and why the others do not"),
    "fetch": ("preparation", "download a suite's models"),
    "explain": ("failure", "find the first node that goes wrong"),
    "tolerances": ("failure", "propose or audit rules, or predict a model's rounding error"),
    "merge": ("results", "join the results of shards, or of several machines"),
    "compare": ("results", "list what changed between two runs"),
    "qualify": ("qualify", "test two builds or two models side by side, for a go or no-go"),
    "bisect": ("bisect", "find the first bad release or commit"),
    "post": ("history", "add results to the history"),
    "history": ("history", "list the changes in speed over time, or accept one"),
    "dashboard": ("history", "write the history as a static site"),
    "record": ("preparation", "save a model's current outputs as a new data set"),
    "bundle": ("failure", "pack one failing case for a bug report"),
    "timing-cache": ("preparation", "list, export or import TensorRT's timing caches"),
    "build-image": ("build_image", "build a Docker image that holds one build of ONNX Runtime"),
    "docker": ("docker", "run a group of models inside an image, and collect the results"),
    "clean": ("docker", "delete old images, and what killed commands left"),
    "legacy": ("old_harness", "run a script of ONNX Runtime's former harness, with its flags"),
}

log = logging.getLogger("modeltests")


class _Messages(logging.Handler):
    """The log handler that prints to stderr, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        text = prefix + printable(without_credentials(record.getMessage()))
        say(text)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that these words name, print any error, and return the exit code."""
    try:
        guard_streams()
        gc.set_threshold(100_000)  # records pile up and hold no cycles, so frequent collections would find nothing
        log.handlers, log.propagate = [_Messages()], False
        log.setLevel(logging.INFO)
        raise_on_signals()
        end_with_parent()
        with breaking_silence():
            return dispatch(sys.argv[1:] if argv is None else list(argv))
    except BrokenPipeError:  # the reader left, as `head` does
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (UserError, Interrupted, OSError) as caught:
        error = machine_error(caught) if isinstance(caught, OSError) else caught
        if not (isinstance(error, Interrupted) and error.shown):
            log.error("%s", error)
        return error.exit_code
    finally:
        gc.freeze()  # or the interpreter would go through every record once more as it exits


def dispatch(argv: list[str]) -> int:
    """Import the command's module, parse the rest of the words with it, and run it."""
    parser = argparse.ArgumentParser(
        prog="modeltests",
        description="Accuracy and performance tests for ONNX Runtime.",
        epilog="commands:\n" + "\n".join(f"  {name:14}{summary}" for name, (_, summary) in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"modeltests {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below; each has --help")
    name = parser.parse_args(argv[:1]).command
    module_name, summary = COMMANDS[name]
    with uninterrupted():  # an import may swallow the exception, or turn it into another
        module = importlib.import_module(f"modeltests.cli.{module_name}")
    parser = argparse.ArgumentParser(prog=f"modeltests {name}", description=summary, allow_abbrev=False)
    command = getattr(module, f"{name.replace('-', '_')}_command")
    return int(command.main(command.parse(parser, argv[1:])))
