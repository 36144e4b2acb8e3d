"""Turn whatever a tool returns into plain values: objects, frames, cursors and arrays."""

__lazy_modules__ = ["subprocess"]

import dataclasses
import subprocess
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from numbers import Number
from typing import Any

from lab10.files import decode
from lab10.i18n import tr
from lab10.observe.documents import read_output
from lab10.observe.values import PLAIN_TYPES, Columns, OrderedKey, Verbatim, json_in, parse_json

# Each library's substitute for None, as (module, attribute). Only loaded modules are checked.
NULL_OBJECTS = (("pandas", "NA"), ("pandas", "NaT"), ("numpy.ma", "masked"))


def parsed(raw: Any) -> Any:
    """Return the data in `raw`. Text must be JSON, because a whitelist cannot filter other text."""
    if isinstance(raw, str | bytes):
        data = parse_json(text := decode(raw))
        # A bare string would be parsed a second time. That is harmless only for a number.
        return [data] if isinstance(data, str) and data != text.strip() else data
    return plain(raw) if is_stream(raw) else raw


def read_without_fields(data: Any, in_list: bool = False) -> Any:
    """Return a reply that has no fields to choose from: plain values, or a command's output."""
    if (
        isinstance(data, subprocess.CompletedProcess) and not in_list
    ):  # its `args` can hold a secret
        streams = (
            s.decode(errors="backslashreplace") if type(s) is bytes else s
            for s in (data.stdout, data.stderr)
        )
        return read_output("\n".join(s.removesuffix("\n") for s in streams if s), data.returncode)
    if isinstance(data, Columns) or type(data := plain(data)) is dict:
        raise ValueError(
            tr("schema_fields is empty: name the fields to keep; list_fields shows them")
        )
    return [read_without_fields(item, True) for item in data] if type(data) is list else data


def is_stream(value: Any) -> bool:
    """Whether reading the value uses it up, as with a generator or a cursor. A file is not read."""
    if isinstance(value, type) or hasattr(value, "read"):
        return False
    return isinstance(value, Iterator) or hasattr(value, "fetchall")


def opened(value: Any, keys: Iterable[Any]) -> Any:
    """Convert a value in which a name asks for `keys`. A string may hold them as JSON."""
    if isinstance(value, str | bytes):
        return json_in(value)
    data = plain(value)
    if type(value) is tuple and value and not any(map(_has_parts, value)):
        raise ValueError(
            tr("A row is a tuple, so its values have no names. Pass dicts or the database cursor")
        )
    if type(value) in PLAIN_TYPES or type(data) is list or hasattr(value, "keys"):
        return data
    stored = data if type(data) is dict else {}
    return stored | dict(_attributes(value, (key for key in keys if key not in stored))) or data


def _has_parts(value: Any) -> bool:
    return is_stream(value) or type(plain(value)) in (dict, list)


def _attributes(value: Any, names: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Read attributes by name, properties included. No method is called."""
    for name in names:
        if isinstance(name, str) and not name.startswith("_"):
            try:
                attribute = getattr(value, name)
            except AttributeError:
                continue
            except Exception as error:  # a property can run any code
                attribute = Verbatim(f"<{type(error).__name__}>")
            if not callable(attribute):
                yield name, attribute


def plain(value: Any) -> Any:
    """Convert a value to one of the PLAIN_TYPES. The values inside it are not converted."""
    if type(value) in PLAIN_TYPES:
        return value
    if any(value is getattr(sys.modules.get(module), name, None) for module, name in NULL_OBJECTS):
        return None
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}".removesuffix(": ")
    if isinstance(value, Enum):
        meaningful = isinstance(value, int) or isinstance(value.value, str)  # not just `auto()`
        return plain(value.value) if meaningful else value.name
    if isinstance(value, timedelta) and value < timedelta(0):
        return f"-{-value}"  # Python would write "-1 day, 23:55:00"
    if isinstance(value, Decimal):
        without_exponent = value.is_finite() and abs(value.adjusted()) < 40
        return None if value.is_nan() else format(value, "f" if without_exponent else "")
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if is_stream(value):
        return read_rows(value) if hasattr(value, "description") else list(value)
    if (record := _from_record(value)) is not None:
        return record
    if hasattr(value, "tolist"):
        return plain(_from_array(value))
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Collection) and not isinstance(value, str):
        return list(value)
    return _from_object(value)


def _from_record(value: Any) -> Any:
    """Return the fields of an object that is like a record or a table, or else None."""
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value) and not isinstance(value, Columns):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "itertuples"):
        return _from_frame(value)
    for method in ("to_dicts", "to_pylist"):  # a Polars frame, and an Arrow table
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "keys"):  # a mapping, or a database row
        pairs = value.items() if hasattr(value, "items") else zip(value.keys(), value, strict=True)
        record = _from_pairs(pairs)
        if isinstance(value, OrderedDict) or hasattr(value, "iloc"):  # or a pandas Series
            return dict(zip(in_order(record), record.values(), strict=True))
        return record
    if hasattr(value, "_asdict"):  # a named tuple
        return dict(value._asdict())
    return value.model_dump() if hasattr(value, "model_dump") else None  # a Pydantic model


def _from_pairs(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Build a dict. A key that comes twice, as an HTTP header can, gets a list of its values."""
    by_key = defaultdict(list)
    for key, value in pairs:
        by_key[key].append(value)
    return {key: values if len(values) > 1 else values[0] for key, values in by_key.items()}


def key_names(keys: Collection[Any]) -> list[str]:
    """Write each key as text."""
    names = [key if type(key) is OrderedKey else str(plain(key)) for key in keys]
    if len(set(names)) < len(set(keys)):
        raise ValueError(tr("Two keys of one record read the same: {keys}", keys=list(keys)))
    return names


def with_text_keys(record: dict[Any, Any]) -> dict[str, Any]:
    if {str, OrderedKey}.issuperset(map(type, record)):
        return record
    return dict(zip(key_names(record), record.values(), strict=True))


def in_order(keys: Collection[Any]) -> list[OrderedKey]:
    ordered = list(map(OrderedKey, key_names(keys)))
    for position, key in enumerate(ordered):
        key.position = position
    return ordered


def _from_frame(frame: Any) -> list[dict[Any, Any]]:
    """Return a DataFrame's rows. Its index is data too, unless it only numbers the rows."""
    index = frame.index
    labelled = any(index.names) or index.dtype.kind != "i" or list(index) != list(range(len(index)))
    if labelled and not set(index.names) <= set(frame.columns):
        frame = frame.reset_index(allow_duplicates=True)
    names, rows = in_order(list(frame.columns)), frame.itertuples(index=False, name=None)
    make_record = dict if frame.columns.is_unique else _from_pairs
    return [make_record(zip(names, row, strict=True)) for row in rows]


def _from_object(value: Any) -> Any:
    """Return a date, path or UUID as text, and any other object as a dict of its attributes."""
    classes_with_str = [kind for kind in type(value).__mro__[:-1] if "__str__" in vars(kind)]
    modules = {kind.__module__.partition(".")[0] for kind in classes_with_str}
    if isinstance(value, Number) or modules & sys.stdlib_module_names:
        return str(value)
    state: Any = None if callable(value) else object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    attributes = (in_dict or {}) | (in_slots or {})
    if all(name.startswith("_") for name in attributes):
        if classes_with_str:
            return str(value)
        if isinstance(value, Iterable) and not callable(value) and not hasattr(value, "read"):
            return list(value)
    return attributes or Verbatim(f"<{type(value).__name__}>")  # its repr could leak a secret


def _from_array(value: Any) -> Any:
    """Read a NumPy value without importing NumPy. `tolist` alone gets some types wrong."""
    dtype = getattr(value, "dtype", None)
    kind = getattr(dtype, "kind", "")
    if dtype is None or kind not in ("f", "m", "M", "V") or dtype == "float64":
        return value.tolist()
    if value.ndim:
        return list(value)
    if dtype.names:
        return {name: value[name] for name in dtype.names}
    if kind == "f":
        return float(str(value))  # `tolist` turns a float32 0.1 into 0.10000000149
    return None if value != value else str(value).removesuffix(".000000000")


def read_rows(cursor: Any) -> list[dict[str, Any]]:
    """Read the result of a database query, from a cursor such as `sqlite3`'s."""
    if not getattr(cursor, "description", None):
        raise ValueError(
            tr("Rows can be read only from a cursor on which a query has returned columns")
        )
    names = column_names([column[0] for column in cursor.description])
    rows = cursor.fetchall()
    return [row if isinstance(row, dict) else dict(zip(names, row, strict=True)) for row in rows]


def column_names(header: Sequence[str], fields: Iterable[str] = ()) -> list[str]:
    """Give each column a unique name. A second `id`, in column 4, becomes `id_4`."""
    taken = set(header)
    spelling = {name.casefold(): name for name in fields if name not in taken}
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = spelling.get(cell.casefold(), cell) or f"column_{position}"
        while name in names or (name != cell and name in taken):
            name = f"{name}_{position}"
        names[name] = None
    return list(names)
