"""The views of a mapping, in which a str is the same as its bytes."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Set, ValuesView
from typing import Any

from ._native import Reader


def _encoded(member: Any) -> Any:
    if isinstance(member, tuple):
        return tuple(map(_encoded, member))
    return member.encode() if isinstance(member, str) else member


def _as_bytes(members: Iterable[Any]) -> Set[Any]:
    return members if isinstance(members, _Set) else set(map(_encoded, members))


class _Set(Set[Any]):
    """The operations that look for the store's bytes in the other operand."""

    def __le__(self, other: Set[Any]) -> bool:
        return super().__le__(_as_bytes(other)) if isinstance(other, Set) else NotImplemented

    def __sub__(self, other: Iterable[Any]) -> Set[Any]:
        return super().__sub__(_as_bytes(other))

    def __or__(self, other: Iterable[Any]) -> Set[Any]:
        return super().__or__(_as_bytes(other))

    __ror__ = __or__


class Keys(_Set, KeysView[Any]):  # type: ignore[misc]
    pass


class Values(ValuesView[bytes]):
    _mapping: Reader

    def __iter__(self) -> Iterator[bytes]:
        return self._mapping._values(False)

    def __contains__(self, value: object) -> bool:
        return _encoded(value) in iter(self)


class Items(_Set, ItemsView[Any, bytes]):  # type: ignore[misc]
    _mapping: Reader

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return self._mapping._values(True)

    def __contains__(self, item: object) -> bool:
        return super().__contains__(_encoded(item))
