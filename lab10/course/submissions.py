"""Find what was handed in: pages and run folders, on disk or in zips. Nothing is unpacked to disk.

All of it is untrusted. Whatever cannot be read becomes a submission with a `problem`.
"""

import io
import json
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Union

from lab10 import validate
from lab10.files import path_of
from lab10.i18n import msgid, tr, tr_error
from lab10.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_ZIP_DEPTH, MAX_ZIP_GROWTH
from lab10.migrations import was_shipped
from lab10.output import folders
from lab10.output.folders import BASELINE_RECORD, MANIFEST, Q_TABLES, Files
from lab10.output.index import INDEX_MARK

PAGE, RECORD, STUDY_RECORD = "report.html", "record.json", "paperclip/record.json"
RECORD_FILES = (RECORD, Q_TABLES, BASELINE_RECORD, STUDY_RECORD, f"paperclip/{Q_TABLES}")
SHIPPED = "shipped.txt"  # in results/runs, it names the runs that come with the lab
CLUTTER = (".", "~$", "__MACOSX", "__pycache__", "venv/", "Thumbs.db", "desktop.ini", SHIPPED)
# In a copy of the lab, these are the lab's own.
LAB_FOLDERS = ("lab10/", "benchmarks/", "docs/", "examples/", "tests/", "tools/")
LAB_FILES = (".py", ".md", ".toml", ".txt", ".egg-info/")
# These files often come with a student's work. Beside one submission, they need no row.
COMPANIONS = ("lab10.ipynb", "lab10.zh.ipynb", "notes.txt")
UTF8_NAME = 0x800  # a flag of a zip's member

Listing = dict[str, "Entry"]  # by name; a folder's name ends with "/"
Entry = Union[Path, Listing, "Member"]  # on disk; or a folder or a file in a zip


class Submission(NamedTuple):
    place: str
    files: Files  # a run folder's records, or one page
    checksum: str  # identifies it if it has no record
    problem: str = ""


@dataclass
class Allowance:
    """How many more bytes may be unpacked from a zip, and from the zips inside it."""

    left: int


Zips = tuple[Allowance, ...]  # one for each zip around an entry


def find_submissions(paths: Iterable[str | Path]) -> Iterator[Submission]:
    seen = set()
    for path in map(path_of, paths):
        for submission in _find(str(path), path, (), is_named=True):
            if (place := os.path.realpath(submission.place)) not in seen:
                seen.add(place)
                yield submission


def _find(place: str, entry: Entry, zips: Zips, is_named: bool = False) -> Iterator[Submission]:
    try:
        if isinstance(entry, Path) and not entry.exists():
            raise ValueError(tr("There is no such file or folder."))
        if isinstance(entry, Path) and entry.is_symlink() and not is_named:
            raise ValueError(tr("It is a link, and links are not followed."))
        if isinstance(entry, dict) or (isinstance(entry, Path) and entry.is_dir()):
            yield from _in_folder(place, _listing(entry), zips, is_named)
        elif place.lower().endswith(".zip"):
            content = _read(entry) if zips else entry  # a zip on disk may be of any size
            yield from _in_zip(place, content, zips)
        elif place.lower().endswith((".html", ".htm")):
            if INDEX_MARK not in (page := _read(entry)):
                yield Submission(place, {PAGE: page}, _compute_checksum(entry, place))
        else:
            raise ValueError(tr("It is not a hand-in file, a report, a run folder or a zip."))
    except Exception as error:  # a damaged zip can raise almost anything
        problem = str(tr_error(error))[:300] or type(error).__name__
        yield Submission(place, {}, _compute_checksum(entry, place), problem)


def _in_folder(place: str, listing: Listing, zips: Zips, is_named: bool) -> Iterator[Submission]:
    names = [name for name in listing if not name.startswith(CLUTTER)]
    is_lab = {"lab10_action_feedback.py", "lab10/"} <= listing.keys()
    is_run = MANIFEST in listing or {RECORD, PAGE} <= listing.keys()
    # The lab's own results are nobody's submission, unless someone asks for them by name.
    is_results = Path(place).stem == "results" and {BASELINE_RECORD, "runs/"} <= listing.keys()
    is_shipped = is_results and not is_named
    if is_lab:
        names = [n for n in names if n not in LAB_FOLDERS and not n.endswith(LAB_FILES)]
    if is_run:  # a run folder may gain other files, and hold other submissions
        own = PAGE, "paperclip/"
        names = [n for n in names if n.endswith(("/", ".html", ".zip", ".ipynb")) and n not in own]
    if is_shipped:  # a student may have saved runs beside the lab's own
        runs = _listing(listing["runs/"])
        shipped = _read(runs[SHIPPED]).decode(errors="replace").split() if SHIPPED in runs else []
        added = [
            n for n in runs if n.endswith("/") and n[:-1] not in shipped and not was_shipped(n)
        ]
        listing = listing | {"runs/": {name: runs[name] for name in added}}
        names = [name for name in names if added or name != "runs/"]

    filled = 0  # how many entries gave a submission
    if is_run and not is_shipped:
        filled = 1
        try:
            yield Submission(place, read_records(listing), _compute_checksum(listing, place))
        except (ValueError, OSError) as error:
            yield Submission(place, {}, _compute_checksum(listing, place), str(tr_error(error)))
    for name in sorted(names, key=lambda name: (name in COMPANIONS, name)):
        if not (name in COMPANIONS and (is_lab or filled == 1)):
            found = None
            for found in _find(str(Path(place, name)), listing[name], zips):
                yield found
            filled += found is not None
    if not filled and not is_shipped:
        raise ValueError(tr("It holds no hand-in file, and no run of the student's own."))


def _listing(folder: Entry) -> Listing:
    if isinstance(folder, Path):
        return {path.name + "/" * path.is_dir(): path for path in folder.iterdir()}
    return folder if isinstance(folder, dict) else {}


def _read(file: Any) -> bytes:
    return folders.read_saved(file) if isinstance(file, Path) else bytes(file.unpack_bytes())


def read_records(directory: Entry) -> Files:
    """Read a run folder's records, and check them against its manifest. Its pages do not count."""
    listing = _listing(directory)
    inner = _listing(listing.get("paperclip/", {}))
    listing = listing | {f"paperclip/{name}": entry for name, entry in inner.items()}
    try:
        digests = dict(json.loads(_read(listing[MANIFEST]))) if MANIFEST in listing else {}
    except (ValueError, TypeError, RecursionError):
        raise ValueError(tr("{name} is damaged.", name=MANIFEST)) from None
    files = {name: _read(listing[name]) for name in RECORD_FILES if name in listing}
    for name, content in files.items():
        if name in digests and folders.digest(content) != digests[name]:
            raise ValueError(tr("{name} does not match its digest.", name=name))
    if files.keys() & {RECORD, BASELINE_RECORD}:
        return files
    if PAGE not in listing:
        raise ValueError(tr("{name} is missing.", name=RECORD))
    return {PAGE: _read(listing[PAGE])}


def _compute_checksum(entry: Entry, name: str) -> str:
    """Identify a file by its size and CRC, as a zip lists them, and anything else by its name."""
    if isinstance(entry, Member):
        return f"{entry.info.file_size} {entry.info.CRC}"
    with suppress(OSError):
        if isinstance(entry, Path) and not entry.is_symlink():
            return f"{len(content := folders.read_saved(entry))} {zlib.crc32(content)}"
    with suppress(OSError):
        return json.dumps([Path(name).name, sorted(_listing(entry))])
    return Path(name).name


# Zips


def _in_zip(place: str, content: Any, zips: Zips) -> Iterator[Submission]:
    validate.at_most("The depth of zips inside zips", len(zips) + 1, MAX_ZIP_DEPTH)
    size = len(content) if zips else content.stat().st_size
    zips = (*zips, Allowance(MAX_ZIP_GROWTH * (size + 10**6)))
    with zipfile.ZipFile(io.BytesIO(content) if zips[1:] else content) as archive:
        _spend(zips, 1000 * len(archive.infolist()))  # even an empty file takes time
        root: Listing = {}
        encoding = _choose_name_encoding(archive.infolist())
        for number, member in enumerate(archive.infolist()):
            path = member.filename
            if not member.flag_bits & UTF8_NAME:
                path = path.encode("cp437").decode(encoding)
            path = path.replace("\\", "/")  # as some Windows programs write it
            validate.at_most("The depth of folders", path.count("/"), MAX_DEPTH)
            *parents, name = path.split("/")
            folder: Any = root
            for parent in parents:
                folder = folder.setdefault(f"{parent}/", {}) if parent.strip(".") else folder
            if name:  # two members can have one name
                name = f"({number}) {name}" if name in folder else name
                folder[name] = Member(archive, member, path, zips)
        yield from _in_folder(place, root, zips, is_named=False)


def _choose_name_encoding(members: list[zipfile.ZipInfo]) -> str:
    """macOS writes names in UTF-8, and Chinese Windows in GBK. Neither says so in the zip."""
    unmarked = [member for member in members if not member.flag_bits & UTF8_NAME]
    content, texts = "/".join(member.filename for member in unmarked).encode("cp437"), {}
    for encoding in ("utf-8", "gbk", "cp437"):
        with suppress(UnicodeError):
            texts[encoding] = content.decode(encoding)
    # A few GBK names are valid UTF-8 too, but then give only two-byte characters, often no letters.
    if {"utf-8", "gbk"} <= texts.keys() and max(texts["utf-8"], default="") < "\u0800":
        text = unicodedata.normalize("NFC", texts["utf-8"])
        is_windows = any(member.create_system == 0 for member in unmarked)
        if is_windows or not all(letter.isascii() or letter.isalpha() for letter in text):
            return "gbk"
    return next(iter(texts))


@dataclass(frozen=True)
class Member:
    """A file in a zip."""

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo
    name: str
    zips: Zips

    def unpack_bytes(self) -> bytes:
        # Python puts no bound on what the other methods unpack.
        is_usual = self.info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if self.info.flag_bits & 1 or not is_usual:
            message = msgid("The zip has a password, or an unusual compression. Unzip it first.")
            raise ValueError(tr(message))
        validate.at_most("The bytes of a file in a zip", self.info.file_size, MAX_FILE_BYTES)
        _spend(self.zips, self.info.file_size)
        try:
            with self.archive.open(self.info) as file:
                return file.read(self.info.file_size)
        except Exception as error:
            raise ValueError(tr("{name} is damaged.", name=self.name)) from error


def _spend(zips: Zips, size: int) -> None:
    if any(size > allowance.left for allowance in zips):
        raise ValueError(
            tr("The zip unpacks to over {limit} times its own size.", limit=MAX_ZIP_GROWTH)
        )
    for allowance in zips:
        allowance.left -= size
