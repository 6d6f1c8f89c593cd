"""The exceptions. A missing key raises KeyError, which is none of them."""


class Error(Exception):
    """Any failure of gzstore. Its message names the file and the cause."""


class ArgumentError(Error, ValueError):
    """An option cannot be used, or a key, value or metadata is past its limit."""


class DiskError(Error, OSError):
    """A file operation or a request has failed, or the path holds no whole store."""


class CorruptError(Error):
    """A file is damaged. `repair` saves what is intact."""


class LockedError(Error):
    """Another writer has the store open. Only reading works beside one."""


class ReadOnlyError(Error):
    """The store is open read-only, or is a writer in a forked child."""


class ClosedError(Error, ValueError):
    """The store has been closed."""


class ConflictError(Error):
    """A key is not as a batch expects. Nothing was changed."""


class StaleError(Error):
    """A part, or a pickled snapshot or dataset, needs a file that has been compacted away."""
