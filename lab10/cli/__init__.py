"""How every command behaves: it lists its options in a table, and bad input gets one line."""

__lazy_modules__ = ["webbrowser"]

import argparse
import atexit
import gc
import io
import sys
import webbrowser
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from lab10.i18n import LANGUAGES, tr, tr_error, using_language
from lab10.runtime import emit

Options = dict[str, Any]  # those that the user gave; the functions hold the defaults


class Option(NamedTuple):
    flag: str
    metavar: str | None  # None for a switch, which takes no value
    help: str
    type: Any = str
    repeatable: bool = False
    choices: Iterable[str] | None = None

    @property
    def key(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")


ENCODING = Option("--encoding", "NAME", "of the files that are read, such as gbk (default: UTF-8)")
LANG = Option("--lang", "LANG", "en or zh (default: en)", str.lower, choices=LANGUAGES)
VIEW_OPTIONS = [LANG, Option("--open", None, "open the report in a browser")]


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None = None, **more: Any) -> None:
        # A shortened option would stop working as soon as a longer one shared its first letters.
        super().__init__(
            description=description, allow_abbrev=False, argument_default=argparse.SUPPRESS, **more
        )

    def add_options(self, options: Iterable[Option]) -> None:
        for option in options:
            if option.metavar is None:
                self.add_argument(option.flag, help=option.help, action="store_true")
                continue
            self.add_argument(
                option.flag,
                help=option.help,
                action="append" if option.repeatable else "store",
                metavar=option.metavar,
                type=option.type,
                choices=option.choices,
            )

    def print_help(self, file: object = None) -> None:
        emit(self.format_help().rstrip())

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def _language_in(words: Sequence[str]) -> str | None:
    """Read --lang first, so that an error in any other option is in that language."""
    parser = Parser(add_help=False)
    parser.add_options([LANG])
    with suppress(ValueError):  # the command's own parser will report it
        return getattr(parser.parse_known_args(words)[0], "lang", None)
    return None


@contextmanager
def command(argv: Sequence[str] | None) -> Iterator[Sequence[str]]:
    """Run a command, and yield its words. An error or Ctrl-C ends it with one line and a code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a user's design file may print too
    # The garbage collector would take a tenth of the time, while libraries load and at exit.
    usual_threshold = gc.get_threshold()
    gc.set_threshold(100_000)
    if argv is None:  # a program that calls `main` may need the collector to close its files
        atexit.register(gc.freeze)
    words = sys.argv[1:] if argv is None else argv
    with using_language(_language_in(words)):
        try:
            yield words
        except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
            is_memory = isinstance(error, MemoryError)
            cause = tr("There is not enough memory") if is_memory else str(tr_error(error))
            emit(tr("error: {cause}", cause=" ".join(cause.splitlines())), sys.stderr)
            sys.exit(2)
        except KeyboardInterrupt:
            emit(tr("Stopped."), sys.stderr)
            sys.exit(130)
        finally:
            gc.set_threshold(*usual_threshold)


def open_in_browser(report: Path) -> None:
    if not webbrowser.open(report.resolve().as_uri()):
        emit(tr("warning: no browser was found to open {report}", report=report), sys.stderr)
