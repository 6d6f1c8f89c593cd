"""Records by position."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn, overload

from ._native import Positions, Reader
from .errors import Error

Pair = tuple[bytes, bytes]


class Unopened:
    """What a moment unpickles to if it does not open. An error any earlier than its use would hang a Pool."""

    def __init__(self, error: Error) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return Unopened, (self._error,)

    def _refuse(self, *_: object) -> NoReturn:
        raise self._error

    __getattr__ = __getitem__ = __iter__ = __len__ = __contains__ = _refuse


def _restore(kind: "type[Dataset]", snapshot: Reader | Unopened, prefix: bytes | str) -> "Dataset | Unopened":
    try:
        return snapshot if isinstance(snapshot, Unopened) else kind(snapshot, prefix)
    except Error as error:
        return Unopened(error)


class Dataset(Sequence[Pair]):
    """The keys and values of one moment of a store, by position in key order.

    It works in forked and spawned workers, which all see the same records.
    """

    def __init__(self, snapshot: Reader, prefix: bytes | str) -> None:
        self._positions = Positions(snapshot, prefix)
        self._snapshot, self._prefix = snapshot, prefix if isinstance(prefix, str) else bytes(prefix)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._snapshot, self._prefix)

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
