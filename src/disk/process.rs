//! Telling a process from the children that it forks, and keeping its locks from them.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

/// How many forks lie between the start of the program and this process.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// The descriptors that a child closes, or -1. It keeps any for which there is no room here.
#[cfg(unix)]
static LOCKED: [AtomicI32; 512] = [const { AtomicI32::new(-1) }; 512];

/// Cheaper to check than the process's id, which takes a system call and can be used again.
#[derive(Clone, Copy, Debug)]
pub struct Process(u64);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// A lock that ends with its process, though a child that shares the descriptor lives on.
pub struct Locked {
    file: Option<File>,
    process: Process,
    entry: Option<&'static AtomicI32>,
}

impl Locked {
    pub fn new(file: File) -> io::Result<Self> {
        let process = Process::current();
        file.try_lock()?;
        #[cfg(unix)]
        let entry = {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&file);
            LOCKED.iter().find(|it| it.compare_exchange(-1, descriptor, Relaxed, Relaxed).is_ok())
        };
        #[cfg(windows)]
        let entry = None;
        Ok(Self { file: Some(file), process, entry })
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        if !self.process.is_current() {
            // Its number may be another file's by now.
            return std::mem::forget(self.file.take());
        }
        self.entry.inspect(|entry| entry.store(-1, Relaxed));
        // Closing would not free it if a child was forked just as it was taken.
        let _ = self.file.as_ref().map(File::unlock);
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        for descriptor in LOCKED.iter().map(|it| it.swap(-1, Relaxed)).filter(|&it| it >= 0) {
            // SAFETY: its owner is a `Locked`, which does not touch it in a child.
            unsafe { libc::close(descriptor) };
        }
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler only changes atomics and closes descriptors, as any child may.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}
