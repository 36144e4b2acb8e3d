"""Load the designs, and the world, that a user's Python file defines."""

import sys
import traceback
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path

from lab10.files import decode, path_of, read_bytes
from lab10.i18n import msgid, tr
from lab10.limits import MAX_TYPED_BYTES
from lab10.rl.config import Learner
from lab10.rl.design import Design
from lab10.rl.world import World


def read_design_file(
    path: str | Path, encoding: str | None, built_in: Mapping[str, Design]
) -> list[Design]:
    values = _run_file(path := path_of(path), encoding, "design")
    designs = [v for v in values if isinstance(v, Design) and v not in built_in.values()]
    if not designs:
        raise ValueError(
            tr('{path} has no design; end it with mine = Design("mine", ...)', path=path)
        )
    return designs


def read_world_file(path: str | Path, encoding: str | None) -> tuple[World, list[Design], Learner]:
    """The learner is the file's if it keeps exactly one, or else the default."""
    values = _run_file(path := path_of(path), encoding, "world")
    worlds = {value for value in values if isinstance(value, World)}
    if len(worlds) != 1:
        message = msgid("{path} must keep one World in a variable, not {count}")
        raise ValueError(tr(message, path=path, count=len(worlds)))
    learners = {value for value in values if isinstance(value, Learner)}
    learner = learners.pop() if len(learners) == 1 else Learner()
    return worlds.pop(), [value for value in values if isinstance(value, Design)], learner


def _run_file(path: Path, encoding: str | None, kind: str) -> list[object]:
    """Return all that the file keeps in a variable or a list."""
    if not path.is_file():
        raise FileNotFoundError(tr("There is no {kind} file {path}", kind=tr(kind), path=path))
    content = read_bytes(path, MAX_TYPED_BYTES)
    # With no encoding, Python itself decodes the bytes, as UTF-8 or by a "# coding:" line.
    source = decode(content, encoding, path) if encoding else content
    loader = SourceFileLoader("<design file>", str(path))  # a traceback reads lines through it
    module = module_from_spec(ModuleSpec(loader.name, loader))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # a dataclass in the file looks its module up there
    sys.path.insert(0, str(path.parent))  # as for any script, the files beside it can be imported
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise ValueError(_explain(error, path)) from error
    finally:
        sys.path.remove(str(path.parent))
    return [
        item
        for value in vars(module).values()
        for item in (value if isinstance(value, list | tuple) else [value])
    ]


def _explain(error: BaseException, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename) == path]
    # A SyntaxError names its own line.
    where = tr("{path}, line {line}", path=path, line=lines[-1]) if lines else path
    is_encoding = any(sign in str(error) for sign in ("codec", "null bytes", "Non-UTF"))
    cause = tr("{where}: {kind}: {error}", where=where, kind=type(error).__name__, error=error)
    hint = tr("; save it as UTF-8, or give its encoding, such as --encoding gbk")
    return cause + hint if is_encoding else cause
