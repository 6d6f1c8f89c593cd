"""The options of a read or a write, which Spark passes as text."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .._bucket import resolve
from .._parts import COLUMNS
from ..errors import ArgumentError

T = TypeVar("T")


def flag(text: str) -> bool:
    return bool(("false", "true").index(text.strip().lower()))


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


class Options:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = {_plain(name): value for name, value in given.items()}

    def allow_only(self, *names: str) -> None:
        """A mistyped option must not give other rows than were asked for."""
        known = [*names, "storage_options"]
        if unknown := self._given.keys() - {"path", "paths", *map(_plain, known)}:
            raise ArgumentError(f"there is no option {min(unknown)!r} here, only {', '.join(known)}")

    def get(self, name: str, parse: Callable[[str], T]) -> T | None:
        text = self._given.get(_plain(name))
        try:
            return None if text is None else parse(text)
        except ValueError:
            # The value may hold a password.
            kind = {flag: "true or false", int: "a whole number"}.get(parse, "JSON")
            raise ArgumentError(f"the option {name} must be {kind}") from None

    def paths(self) -> list[str]:
        paths = [*filter(None, [self.get("path", str)]), *(self.get("paths", json.loads) or [])]
        if not paths:
            raise ArgumentError("give the path of a store, or of a folder of stores")
        return [resolve(path) for path in paths]

    def columns(self) -> list[str] | None:
        names = self.get("columns", lambda text: [name.strip().lower() for name in text.split(",")])
        if names and (not set(names) <= set(COLUMNS) or len(set(names)) < len(names)):
            raise ArgumentError(f"choose columns from {', '.join(COLUMNS)}, each once, not {names}")
        return names

    def storage_options(self) -> dict[str, Any] | None:
        return self.get("storage_options", json.loads)
