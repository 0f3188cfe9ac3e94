//! Compiles and runs the code in the manual.

#[cfg(doctest)]
macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

#[cfg(doctest)]
pages! {
    readme "../README.md"
    language "../docs/language.md"
    numbers "../docs/numbers.md"
    runtime "../docs/runtime.md"
    testing "../docs/testing.md"
}
