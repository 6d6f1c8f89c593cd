"""Records by position."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

from ._native import Positions, Reader

Pair = tuple[bytes, bytes]


class Dataset(Sequence[Pair]):
    """The keys and values of one moment of a store, by position in key order.

    It works in forked and spawned workers, which all see the same records.
    """

    def __init__(self, snapshot: Reader, prefix: bytes | str) -> None:
        self._positions = Positions(snapshot, prefix)
        self._snapshot, self._prefix = snapshot, prefix if isinstance(prefix, str) else bytes(prefix)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._snapshot, self._prefix)

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, position: int) -> Pair: ...
    @overload
    def __getitem__(self, position: slice) -> list[Pair]: ...
    def __getitem__(self, position: int | slice) -> Pair | list[Pair]:
        if isinstance(position, slice):
            return self.__getitems__(range(len(self))[position])
        return self._positions.read([position])[0]

    def __getitems__(self, positions: Iterable[int]) -> list[Pair]:
        """Several records in one call, as PyTorch's DataLoader asks for them."""
        return self._positions.read(list(positions))

    def __iter__(self) -> Iterator[Pair]:
        return ((entry.key, entry.value) for entry in self._snapshot.prefix(self._prefix))
