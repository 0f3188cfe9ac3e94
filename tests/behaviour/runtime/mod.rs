//! The runtime: buffers, arguments, tensor maps, streams and errors.

mod arguments;
mod buffers;
mod failures;
mod findings;
mod graphs;
mod interop;
mod leaks;
mod loading;
mod overhead;
mod resources;
mod streams;
mod tensor_maps;
mod tuning;

use ptx_runtime::Error;

/// Asserts that a call was refused before it reached the device, with all these words.
#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &[&str]) {
    let Err(Error::Invalid(message)) = result else { panic!("expected a refusal: {result:?}") };
    for word in words {
        assert!(message.contains(word), "{word:?} is not in: {message}");
    }
}
