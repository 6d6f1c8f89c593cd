//! From the files in a folder to a version, and for a writer on to a clean store.
//!
//! `docs/architecture.md` argues each crash case by case.

mod detect;
mod from_segments;
mod load;
mod log;
mod recover;
mod sweep;
mod upload;

pub use detect::{require_no_pending_repair, require_store};
pub use load::{Loaded, ManifestStamp, load, load_sound, open_runs};
pub use log::Basis;
pub use recover::{lock, open, recover};
pub use sweep::{keep_as, set_aside};
