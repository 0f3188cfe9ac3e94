//! The macros of `ptx-dsl`. Use them through that crate.
//!
//! They rewrite a function into Rust that, when it runs, builds the function's IR. Types, traits,
//! generics and modules stay with rustc, and meaning with `ptx-dsl`: nothing here knows PTX.

mod body;
mod enums;
mod function;
mod items;
mod kernel;
mod names;
mod structs;
mod types;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Turns a function into a kernel.
///
/// The function that remains takes the `#[comptime]` parameters and gives a `Kernel`; the other
/// parameters are given at each launch. An option's value may use the comptime parameters.
///
/// | Option | Meaning |
/// |---|---|
/// | `block = 256`, `block = (32, 8)` | Threads per block, in up to three dimensions. Required. |
/// | `cluster = 2`, `cluster = (2, 2)` | The blocks of a cluster (sm_90). |
/// | `max_registers = 64` | The most registers that a thread may use. |
/// | `blocks_per_sm = 2` | How many blocks should fit on one multiprocessor. |
/// | `watchdog_ms = 60_000` | How long a wait on an mbarrier may last. The default is 10 s. |
/// | `contract = true` | Lets `a * b + c` round once instead of twice. |
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    kernel::expand(options.into(), parse_macro_input!(item)).into()
}

/// Marks a function, struct, enum, `impl` or trait for use in kernels.
///
/// Put it above any `#[derive]`. Device code is Rust, with these additions:
///
/// | | |
/// |---|---|
/// | `#[comptime]` on a parameter, a field or a `let` | A value that is known when the kernel is built. |
/// | `host!(expression)` | Evaluates it on the host, while the kernel is built. |
/// | `#[unroll]`, `#[no_unroll]` on a `for` loop | Writes out its rounds, or keeps it a loop. |
/// | `ptx!("..", operands)` | Inline PTX, which is `unsafe`. |
#[proc_macro_attribute]
pub fn device(options: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(options as syn::parse::Nothing);
    items::expand(parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a closure of device code on the host, to pass as a `#[comptime]` argument.
///
/// Its body reaches captured host values through `host!`.
#[proc_macro]
pub fn device_closure(closure: TokenStream) -> TokenStream {
    function::expand_closure(&parse_macro_input!(closure)).into()
}
