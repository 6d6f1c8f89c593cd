//! The crate's errors as the exceptions of `gzstore/errors.py`.

use gzstore::Error as E;
use pyo3::prelude::*;

pyo3::import_exception!(gzstore.errors, Error);
pyo3::import_exception!(gzstore.errors, ArgumentError);
pyo3::import_exception!(gzstore.errors, ClosedError);
pyo3::import_exception!(gzstore.errors, ConflictError);
pyo3::import_exception!(gzstore.errors, CorruptError);
pyo3::import_exception!(gzstore.errors, DiskError);
pyo3::import_exception!(gzstore.errors, LockedError);
pyo3::import_exception!(gzstore.errors, ReadOnlyError);
pyo3::import_exception!(gzstore.errors, StaleError);

#[cold]
pub fn raise(error: E) -> PyErr {
    let message = error.to_string();
    match error {
        E::Io { cause, .. } if cause.get_ref().is_some_and(|it| it.is::<PyErr>()) => cause.into(),
        E::Io { cause, .. } => match cause.raw_os_error() {
            Some(number) => DiskError::new_err((number, message)),
            None => DiskError::new_err(message),
        },
        // This gives back what the caller's own file has raised.
        E::Input(cause) => cause.into(),
        E::NotAStore { .. } | E::Incomplete { .. } | E::Poisoned { .. } => {
            DiskError::new_err(message)
        }
        E::TooLarge { .. } | E::InvalidArgument(_) | E::UnknownCodec { .. } => {
            ArgumentError::new_err(message)
        }
        E::Closed { .. } => ClosedError::new_err(message),
        E::Conflict { .. } => ConflictError::new_err(message),
        E::Corrupt { .. } => CorruptError::new_err(message),
        E::Locked { .. } => LockedError::new_err(message),
        E::ReadOnly { .. } | E::Forked { .. } => ReadOnlyError::new_err(message),
        E::Stale { .. } => StaleError::new_err(message),
        _ => Error::new_err(message),
    }
}
