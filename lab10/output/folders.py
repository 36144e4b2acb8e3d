"""Save and read run folders. A folder lists its files' digests, and appears whole or not at all."""

from __future__ import annotations

__lazy_modules__ = ["filelock", "jinja2", "lab10.stats", "numpy"]

import hashlib
import io
import json
import operator
import os
import re
import secrets
import shutil
import stat
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, reduce
from pathlib import Path

import jinja2
import numpy as np
from filelock import FileLock

from lab10.files import path_of
from lab10.i18n import language, msgid, tr, tr_error
from lab10.limits import MAX_FILE_BYTES
from lab10.records import Identity
from lab10.runtime import held_interrupt
from lab10.stats import Floats

Files = dict[str, bytes]  # by name, with "/" between folders

MANIFEST = "sha256.json"
BASELINE_RECORD = "trajectories.json"
Q_TABLES = "q-tables.npz"
STAGE_PREFIX = ".partial-"
RETRY_DELAYS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)  # seconds


# What the files hold


def to_json(record: Mapping[str, object]) -> str:
    return json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def render_page(template: str, **values: object) -> str:
    return _templates().get_template(template).render(tr=tr, lang=language(), **values)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("lab10.output"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates


def as_saved(content: bytes) -> bytes:
    """Restore the line ends of a text file, which git changes on Windows."""
    return content if content.startswith((b"\x89PNG", b"PK")) else content.replace(b"\r\n", b"\n")


def digest(content: bytes) -> str:
    return hashlib.sha256(as_saved(content)).hexdigest()


def with_manifest(files: Files) -> Files:
    """Add the list of digests, as the last file."""
    return files | {MANIFEST: to_json({name: digest(files[name]) for name in files}).encode()}


def read_saved(path: Path) -> bytes:
    if not path.is_file():
        raise FileNotFoundError(
            tr("There is no {path}, so this is not one run's folder", path=path)
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        message = msgid("{path} is larger than the limit of {limit} MB")
        raise OSError(tr(message, path=path, limit=MAX_FILE_BYTES // 10**6))
    return path.read_bytes()


def q_table_files(tables: Mapping[str, Floats]) -> Files:
    """Put Q-tables in one NumPy file. The designs' names are data in it, so any name is safe."""
    if not tables:
        return {}
    content = io.BytesIO()
    np.savez_compressed(content, designs=list(tables), q=list(tables.values()))
    return {Q_TABLES: content.getvalue()}


def load_q_tables(folder: str | Path) -> dict[str, Floats]:
    """Load a saved study's Q-tables, by design. Each is an array of [seed, view, action]."""
    path = path_of(folder)
    path = path if path.name == Q_TABLES else path / Q_TABLES
    with path.open("rb") as file:
        try:
            saved = np.load(file)  # this refuses pickles, so a file cannot run code
            return dict(zip(saved["designs"].tolist(), saved["q"], strict=True))
        except (ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error):
            raise ValueError(tr("{path} is damaged, or holds no Q-tables", path=path)) from None


# Saving a run


def stamps(labels: Sequence[str]) -> Identity:
    """Make the keys that saving adds to a record. `run_id` is a safe folder name on any system."""
    now = datetime.now(UTC)
    safe = (re.sub(r"[^\w-]", "-", label).strip("-") or "x" for label in labels)
    # File systems limit a name's length in bytes, not in letters.
    words = [word.encode()[:40].decode(errors="ignore") for word in safe]
    return {
        "run_id": "__".join([*words, f"{now:%Y%m%dT%H%M%S.%fZ}", secrets.token_hex(4)]),
        "generated_at_utc": now.isoformat(timespec="microseconds"),
        "lang": language(),
        "source_digest": source_digest(),
    }


@cache
def source_digest() -> str:
    """A checksum of the package, which tells an edited copy of the lab from its release."""
    package = Path(__file__).parent.parent
    paths = (path for kind in ("py", "html", "json") for path in package.rglob(f"*.{kind}"))
    return digest("".join(sorted(digest(path.read_bytes()) for path in paths)).encode())[:16]


def usable_folder(output: str | Path) -> Path:
    """Check that files can be saved in a folder, and return its path. This creates nothing."""
    folder = path_of(output)
    nearest = next((path for path in (folder, *folder.parents) if os.path.lexists(path)), folder)
    if not nearest.is_dir():
        raise NotADirectoryError(
            tr("Cannot save in {folder}: {nearest} is not a folder", folder=folder, nearest=nearest)
        )
    if not os.access(nearest, os.W_OK):
        raise PermissionError(
            tr("Cannot save in {folder}: {nearest} is read-only", folder=folder, nearest=nearest)
        )
    return folder


def save_run(output: str | Path, run_id: str, files: Files) -> dict[str, Path]:
    """Make the run's folder, whole or not at all. Returns the path of each file."""
    directory, files = usable_folder(output), with_manifest(files)
    run_directory = directory / run_id
    with _staged(directory, files, keep_if_written=True) as stage, held_interrupt():
        _rename_with_retry(stage, run_directory)  # it never replaces a directory that has files
    return {name: run_directory / name for name in files}


def _rename_with_retry(source: Path, target: Path) -> None:
    """On Windows, a virus scanner can hold a file or directory that was just written."""
    for delay in RETRY_DELAYS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


def save_file(path: Path, content: bytes, mode_limits: Iterable[int] = ()) -> None:
    """Replace one file, whole or not at all. It keeps the permissions that all the limits allow."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(
            tr("Cannot replace {path}: it is read-only, or not a file", path=path)
        )
    path = path.resolve()  # so that a link stays a link
    with _staged(usable_folder(path.parent), {path.name: b""}) as stage:
        staged = stage / path.name
        mode = (path if path.exists() else staged).stat().st_mode
        with suppress(OSError):  # some shared drives have no permissions
            staged.chmod(stat.S_IMODE(reduce(operator.and_, mode_limits, mode)))
        staged.write_bytes(content)
        _rename_with_retry(staged, path)


@contextmanager
def _staged(folder: Path, files: Files, *, keep_if_written: bool = False) -> Iterator[Path]:
    """Write the files into a hidden folder. A rename can then put them in place at once."""
    # A folder from `tempfile` would be private, and a run folder is for sharing.
    stage, is_written, is_kept = folder / f"{STAGE_PREFIX}{secrets.token_hex(8)}", False, False
    try:
        for name, content in files.items():
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).write_bytes(content)
        is_written = True
        yield stage
    except OSError as error:
        message = msgid("Cannot save in {folder}: {error}")
        if is_kept := keep_if_written and is_written:
            message = msgid("Cannot rename {stage}, which holds the finished run: {error}")
        raise type(error)(tr(message, folder=folder, stage=stage, error=tr_error(error))) from None
    finally:
        if not is_kept:
            with held_interrupt():
                shutil.rmtree(stage, ignore_errors=True)


# Saving the baseline


def save_baseline(output: str | Path, files: Files) -> None:
    """Replace what an earlier baseline wrote, or change nothing if another file is in the way.

    The report and the manifest are removed first and added last. So a folder that has one of them
    is complete, even if the save was cut short.
    """
    folder, files = usable_folder(output), dict(files)
    files["report.html"] = files.pop("report.html")  # move it to the end
    files = with_manifest(files)
    with FileLock(get_lock_path(folder)):
        existing = _files_to_replace(folder, files)
        if existing == files:
            return
        with _staged(folder, files) as stage, held_interrupt():
            earlier = stage.with_name(f"{stage.name}-earlier")
            moves = [(folder / name, earlier / name) for name in existing]
            moves += [(stage / name, folder / name) for name in files]
            failure = _move_all(moves)
            shutil.rmtree(earlier, ignore_errors=True)
            if failure:
                raise tr_error(failure)


def get_lock_path(folder: Path) -> Path:
    """The lock is not in the folder: it would be left there, and shared drives have no locks."""
    # Linux does not let one user open another's file in the temporary folder, so each user has a
    # lock. Windows has no user ids, and gives each user a separate temporary folder.
    user = f"{os.getuid()}-" if hasattr(os, "getuid") else ""
    return Path(tempfile.gettempdir(), f"lab10-{user}{digest(bytes(folder.resolve()))[:16]}.lock")


def _files_to_replace(folder: Path, files: Files) -> Files:
    """Read what the folder holds under these names, last name first. Refuse a user's file."""
    from_baseline, existing = list(_baseline_digests(folder)), {}
    for name, content in reversed(files.items()):
        path = usable_folder((folder / name).parent) / Path(name).name
        if path.is_file():
            existing[name] = path.read_bytes()
        found = digest(existing[name]) if name in existing else None
        may_replace = (name, found) in from_baseline or found == digest(content)
        if os.path.lexists(path) and not may_replace:
            message = msgid(
                "{path} is in the way: no baseline wrote it, or it was edited since. Move it, "
                "or choose another output folder"
            )
            raise FileExistsError(tr(message, path=path))
    return existing


def _baseline_digests(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each file's name and digest, from an earlier baseline or a save that was killed."""
    for manifest in (folder / MANIFEST, *folder.glob(f"{STAGE_PREFIX}*/{MANIFEST}")):
        with suppress(OSError, ValueError, RecursionError):
            digests = json.loads(content := manifest.read_bytes())
            if isinstance(digests, dict) and BASELINE_RECORD in digests:  # not a run's manifest
                yield from (digests | {MANIFEST: digest(content)}).items()


def _move_all(moves: list[tuple[Path, Path]]) -> OSError | None:
    """If a move fails, undo the others and return the error. Raises only if undoing fails too."""
    for done, (source, target) in enumerate(moves):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            _rename_with_retry(source, target)
        except OSError as error:  # for example, Windows will not move a file that is open
            for origin, moved in reversed(moves[:done]):
                _rename_with_retry(moved, origin)
            return error
    return None
