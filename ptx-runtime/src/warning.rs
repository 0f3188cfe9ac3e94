//! Performance that the driver's JIT gave up, which it mentions only in its log.

use crate::lock;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

/// From [`LoadedKernel::warnings`](crate::LoadedKernel::warnings). The kernel's results are right,
/// but it is slower than its source suggests.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JitWarning {
    /// What was lost.
    pub kind: JitWarningKind,
    /// The kernel's name.
    pub kernel: String,
    /// What happened, and why.
    pub message: String,
    /// What to change.
    pub help: &'static str,
    /// The JIT's own words.
    pub note: String,
}

/// The kinds of [`JitWarning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JitWarningKind {
    /// The kernel waits for `wgmma`s where its source lets them run on.
    WgmmaSerialised,
    /// All warps keep the registers that they start with.
    SetmaxnregIgnored,
    /// Some values live in local memory for want of registers.
    Spills,
    /// Another loss, which only the note describes.
    Other,
}

const LOSS: &str = "Potential Performance Loss";

const FEWER_REGISTERS: &str = "use a smaller tile or unroll less, or allow more registers: raise \
    `max_registers` or the role's budget, or lower `blocks_per_sm` or the block's size";
const WAIT_FIRST: &str = "wait for the product before anything reads, writes or moves its registers, and update the \
     accumulator in place";

/// Words of the JIT's reason for serialising, what they mean, and the cure.
const SERIALISED: [(&str, &str, &str); 6] = [
    ("call", "it calls a function", "remove `println!` and other calls from the whole kernel"),
    ("insufficient register", "there are too few registers", FEWER_REGISTERS),
    ("input registers", "other code writes the registers of a factor in flight", WAIT_FIRST),
    ("accumulator registers", "other code touches an accumulator in flight", WAIT_FIRST),
    (
        "divergent",
        "a warpgroup may branch apart while one is in flight",
        "let only values that a whole warpgroup shares decide the branches, checks and exits \
         between a product and its wait",
    ),
    (
        "",
        "its fences, commits and waits are not in the order that the JIT expects",
        "keep the order fence, products, commit, wait on every path, with no exit between",
    ),
];

/// The warnings in the JIT's log, one for each cause.
pub(crate) fn read(kernel: &str, log: &str) -> Vec<JitWarning> {
    let mut warnings: Vec<JitWarning> = Vec::new();
    for line in log.lines() {
        let Some((kind, deed, help)) = explain(line) else { continue };
        let message = format!("kernel `{kernel}` {deed}");
        if warnings.iter().all(|known| known.message != message) {
            let start = line.find(|c: char| c == '(' || c.is_ascii_digit()).unwrap_or(0);
            let (kernel, note) = (kernel.to_owned(), line[start..].to_owned());
            warnings.push(JitWarning { kind, kernel, message, help, note });
        }
    }
    warnings
}

fn explain(line: &str) -> Option<(JitWarningKind, String, &'static str)> {
    use JitWarningKind::*;
    if let Some((_, reason)) = line.split_once("are serialized due to") {
        // The kernel's name follows, and could hold any of the words.
        let reason = reason.split('\'').next()?;
        let (_, cause, help) = SERIALISED.iter().find(|(words, ..)| reason.contains(words))?;
        Some((WgmmaSerialised, format!("runs one `wgmma` at a time, because {cause}"), help))
    } else if line.contains("warpgroup.wait is injected") {
        let deed =
            "waits for a `wgmma` early, because its registers are used while it is in flight";
        Some((WgmmaSerialised, deed.into(), WAIT_FIRST))
    } else if line.contains("'setmaxnreg' ignored") {
        let help = if line.contains("register count at entry") {
            "set `max_registers` or `blocks_per_sm` in `#[kernel]`"
        } else if line.contains("minimum register") {
            "give the smallest role more registers"
        } else {
            "remove `println!` and other calls from the whole kernel, and run it without a debugger"
        };
        let deed = "gives all its warps the same registers, because `setmaxnreg` was ignored";
        Some((SetmaxnregIgnored, deed.into(), help))
    } else if let Some((before, _)) = line.split_once(" bytes spill stores") {
        // With no frame of its own it is the function that reports a failed check, once.
        let has_frame = !before.contains(" 0 bytes stack frame");
        let bytes = before.rsplit(' ').next().filter(|&bytes| has_frame && bytes != "0")?;
        let deed =
            format!("runs out of registers, and stores {bytes} bytes of them to local memory");
        Some((Spills, deed, FEWER_REGISTERS))
    } else {
        let deed = "may be slower than its source suggests";
        line.contains(LOSS).then(|| (Other, deed.into(), "see the note"))
    }
}

/// Whether the JIT could have anything to warn of.
pub(crate) fn is_possible(ptx: &str, local_bytes: u32) -> bool {
    local_bytes > 0 || ptx.contains("wgmma.mma_async") || ptx.contains("setmaxnreg")
}

/// Prints those that this process has not printed yet.
pub(crate) fn print_new(warnings: &[JitWarning]) {
    static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    for warning in warnings {
        if lock(&PRINTED).insert(warning.message.clone()) {
            eprintln!("{warning}\n");
        }
    }
}

impl fmt::Display for JitWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { message, help, note, .. } = self;
        write!(f, "warning: {message}\n  = help: {help}\n  = note: ptxas says: {note}")
    }
}

#[cfg(test)]
mod tests {
    use super::JitWarningKind::*;
    use super::*;

    #[test]
    fn a_log_gives_one_warning_for_each_cause() {
        let log = "\
ptxas info    : (C7508) Potential Performance Loss: 'setmaxnreg' ignored; unable to determine register count at entry.
ptxas info    : (C7519) warpgroup.arrive is injected in around line 4 by compiler to allow use of registers in GMMA in function 'k'
ptxas info    : (C7517) warpgroup.wait is injected in around line 4 by compiler to allow use of registers defined by GMMA in function 'k'
ptxas info    : (C7517) warpgroup.wait is injected in around line 9 by compiler to allow use of registers defined by GMMA in function 'k'
ptxas         .     232 bytes stack frame, 228 bytes spill stores, 224 bytes spill loads
ptxas         .     0 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads
ptxas info    : (C7599) Potential Performance Loss: something new";
        let warnings = read("k", log);
        let kinds: Vec<_> = warnings.iter().map(|warning| warning.kind).collect();
        assert_eq!(kinds, [SetmaxnregIgnored, WgmmaSerialised, Spills, Other]);
        assert!(warnings[0].help.contains("max_registers"));
        assert!(warnings[2].message.ends_with("stores 228 bytes of them to local memory"));
        assert!(warnings[2].note.starts_with("232 bytes stack frame"));
    }

    #[test]
    fn the_cause_of_serialising_is_not_taken_from_the_name() {
        let cause = |reason| {
            let line = format!(
                "ptxas info    : (C7510) {LOSS}: wgmma.mma_async instructions are serialized due \
                 to {reason} in the function 'recall'"
            );
            read("recall", &line).remove(0).message
        };
        assert!(cause("the presence of Extern calls").ends_with("it calls a function"));
        assert!(cause("insufficient register resources").ends_with("too few registers"));
        assert!(cause("ill formed pipeline stage").ends_with("that the JIT expects"));
    }
}
