"""A value as a file."""

import errno
import io
from typing import TYPE_CHECKING

from ._native import ValueFile

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class RawValue(io.RawIOBase):
    def __init__(self, value: ValueFile, size: int) -> None:
        self._value, self._size, self._position = value, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "the position is before the start of the value")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        room = memoryview(buffer).cast("B")
        data = self._value.read_at(self._position, len(room))
        room[: len(data)] = data
        self._position += len(data)
        return len(data)


def as_file(value: ValueFile, size: int) -> io.BufferedReader:
    return io.BufferedReader(RawValue(value, size), 64 << 10)
