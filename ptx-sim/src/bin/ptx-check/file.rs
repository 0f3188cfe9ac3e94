//! Reads the files that are named on the command line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// A file's bytes, unless there are more than `limit`.
pub fn bytes(path: &Path, limit: usize) -> Result<Vec<u8>, String> {
    let read = || {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        // A pipe has no length, and may have no end.
        let fits = file.metadata()?.len() <= limit as u64
            && file.take(limit as u64 + 1).read_to_end(&mut bytes)? <= limit;
        let too_large = || std::io::Error::other(format!("it has more than {} MiB", limit >> 20));
        fits.then_some(bytes).ok_or_else(too_large)
    };
    about(path, || read().map_err(|error| error.to_string()))
}

/// UTF-8, or what a byte-order mark says.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Names the file in an error.
pub fn about<T>(path: &Path, work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    work().map_err(|problem| format!("{}: {problem}", path.display()))
}
