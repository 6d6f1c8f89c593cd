"""Folders of stores, on a disk or in object storage.

A job builds its stores in a hidden folder, and then moves each to a name that says how many the job has.
So a reader can tell that a commit or an upload has left some out.
"""

import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import IO, Any

from .._bucket import file_system, is_url
from ..errors import DiskError

_STORE_FILES = {"MANIFEST", "segments", "journal"}
_MAGIC = b"gzstore\n"
OVERWRITING = ".overwriting-"
"""With a job's name, a file that is there while the folder has both the job's stores and older ones."""


def store_name(job: str, number: int, count: int) -> str:
    return f"part-{number:05}-of-{count:05}-{job}"


class Folder:
    """On a disk. Each name is that of a folder inside it."""

    def __init__(self, path: str) -> None:
        self.path = path

    def join(self, name: str) -> str:
        return f"{self.path}/{name}"

    def entries(self, name: str = "") -> dict[str, bool]:
        """What a folder holds, and whether each is a folder. A missing one holds nothing."""
        with suppress(FileNotFoundError):
            return {entry.name: entry.is_dir() for entry in os.scandir(self.join(name))}
        return {}

    @contextmanager
    def filling(self, name: str) -> Iterator[str]:
        """A local path for a new store, which has this name afterwards."""
        yield self.join(name)

    def open(self, name: str, mode: str) -> IO[bytes]:
        return open(self.join(name), mode)

    def move(self, name: str, new_name: str) -> None:
        os.rename(self.join(name), self.join(new_name))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            path = self.join(name)
            (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)

    def sync(self) -> None:
        """Makes the moves survive a power cut."""
        if os.name == "posix":
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
                if sys.platform == "darwin":
                    import fcntl

                    # A network share has no way to flush the drive.
                    with suppress(OSError):
                        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            finally:
                os.close(descriptor)

    def may_be_store(self) -> bool:
        return not _STORE_FILES.isdisjoint(self.entries())

    def has_store(self, name: str) -> bool:
        with suppress(FileNotFoundError, IsADirectoryError), self.open(f"{name}/MANIFEST", "rb") as manifest:
            return manifest.read(len(_MAGIC)) == _MAGIC
        return False

    def overwrites(self) -> list[str]:
        return [name for name in self.entries() if name.startswith(OVERWRITING)]

    def folders(self) -> list[str]:
        """Those that Spark does not count as hidden."""
        return sorted(name for name, is_folder in self.entries().items() if is_folder and name[0] not in "._")

    def stores(self) -> list[str]:
        """The path of this store, or those of the stores in this folder."""
        for marker in self.overwrites():
            raise DiskError(
                f"{self.join(marker)} says that an overwrite is not finished; run it again, or delete that "
                "file and either the job's stores or the others"
            )
        if self.may_be_store() or not (names := self.folders()):
            return [self.path]
        jobs = (re.fullmatch(r"part-\d+-of-(\d+)-(\w+)", name) for name in names)
        for (count, job), found in Counter(match.groups() for match in jobs if match).items():
            if found != int(count):
                raise DiskError(
                    f"{self.path} has {found} of the {int(count)} stores of the job {job}, so its commit or "
                    "a copy is not finished; to read some stores, list their paths"
                )
        return [self.join(name) for name in names]


class BucketFolder(Folder):
    def __init__(self, url: str, storage_options: dict[str, Any] | None) -> None:
        super().__init__(url)
        self._files, self._root = file_system(url, storage_options)

    def _inner(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    def _objects(self, name: str) -> list[str]:
        self._files.invalidate_cache()
        return list(self._files.find(self._inner(name)))

    def entries(self, name: str = "") -> dict[str, bool]:
        self._files.invalidate_cache()
        with suppress(FileNotFoundError):
            listed = self._files.ls(self._inner(name), detail=True)
            kinds = {info["name"].rstrip("/"): info["type"] == "directory" for info in listed}
            return {path.rsplit("/")[-1]: kind for path, kind in kinds.items() if path != self._inner(name)}
        return {}

    @contextmanager
    def filling(self, name: str) -> Iterator[str]:
        # Spark empties its own scratch folders, even of what a killed task has left.
        scratch = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
        with TemporaryDirectory(dir=scratch) as local:
            yield local
            self._files.put(f"{local}/", f"{self._inner(name)}/", recursive=True)

    def open(self, name: str, mode: str) -> IO[bytes]:
        file: IO[bytes] = self._files.open(self._inner(name), mode)
        return file

    def move(self, name: str, new_name: str) -> None:
        """Leaves the old objects, which go with the job's hidden folder."""
        for path in self._objects(name):
            target = self._inner(new_name) + path.removeprefix(self._inner(name))
            self._files.cp_file(path, target)

    def remove(self, name: str) -> None:
        for path in self._objects(name):
            self._files.rm_file(path)

    def sync(self) -> None:
        pass


def folder_at(path: str, storage_options: dict[str, Any] | None) -> Folder:
    return BucketFolder(path, storage_options) if is_url(path) else Folder(path)
