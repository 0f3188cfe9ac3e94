//! Wraps a few lines of PTX in a kernel, and runs it.

use std::rc::Rc;

use ptx_sim::{Class, Error, Failure, Finding, Options, Report, TensorMap};

use crate::program::{Argument, Program};

/// A word of memory that nothing has written.
pub const POISON: u32 = 0xfff5_fff5;

/// A kernel whose body can use:
///
/// | Name | Value |
/// |---|---|
/// | `%t`, `%b` | the thread's and the block's index |
/// | `%first` | whether `%t` is 0 |
/// | `%in` | 1,024 words that count up from 0 |
/// | `%out`, `%mine` | zeroed words, at least 1,024; the thread's own |
/// | `tile`, `%slot` | 4,096 shared bytes aligned to 1,024; the thread's own word |
/// | `bar` | room for two mbarriers |
/// | `%map` | the tensor map |
/// | `%r0`, `%d0`, `%h0`, `%p0`, ... | registers of 32, 64, 16 and 1 bits |
///
/// | Statement | Meaning |
/// |---|---|
/// | `INIT n;`, `INIT n m;` | initialises `bar`, and `bar+8`, for the block |
/// | `WAIT parity;`, `WAIT parity bar+8;` | waits on one under a watchdog |
/// | `ONLY 5;`, `ONLY 0..32;`, `ALL;` | who runs what follows, by `%index`, the index in the grid |
/// | `UNTIL eq 1 instruction;` | repeats the instruction until `%r0` compares so |
/// | `LOAD operands;`, `STORE operands;` | a bulk copy to shared memory, and from it |
#[derive(Clone)]
pub struct Case {
    pub body: String,
    pub declarations: &'static str,
    pub blocks: u32,
    pub threads: u32,
    pub dynamic_shared_bytes: u32,
    pub options: Options,
    /// Makes the tensor map from the addresses of `%in` and `%out`.
    pub map: Option<fn(u64, u64) -> TensorMap>,
}

/// One warp of one block.
pub fn case(body: &str) -> Case {
    Case {
        body: body.to_owned(),
        declarations: "",
        blocks: 1,
        threads: 32,
        dynamic_shared_bytes: 0,
        options: Options::default(),
        map: None,
    }
}

impl Case {
    pub fn shape(self, blocks: u32, threads: u32) -> Self {
        Self { blocks, threads, ..self }
    }

    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = seed;
        self
    }

    /// For a kernel that races on purpose, to show when bytes move.
    pub fn unchecked(mut self) -> Self {
        self.options.checks = false;
        self
    }

    pub fn declare(self, declarations: &'static str) -> Self {
        Self { declarations, ..self }
    }

    pub fn map(self, map: fn(u64, u64) -> TensorMap) -> Self {
        Self { map: Some(map), ..self }
    }

    pub fn ptx(&self) -> String {
        format!(
            ".version 8.6
            .target sm_90a
            .address_size 64
            {}
            .visible .entry test(.param .u64 input, .param .u64 output, .param .align 64 .b8 map[128]) {{
            .reg .b32 %t, %b, %slot, %index, %r<8>;
            .reg .b64 %in, %out, %mine, %map, %start, %now, %d<8>;
            .reg .b16 %h<4>;
            .reg .pred %first, %done, %p<4>;
            .shared .align 1024 .b8 tile[4096];
            .shared .align 8 .b64 bar[2];
            ld.param.u64 %in, [input];
            ld.param.u64 %out, [output];
            cvta.param.u64 %map, map;
            mov.u32 %t, %tid.x;
            mov.u32 %b, %ctaid.x;
            setp.eq.u32 %first, %t, 0;
            mad.lo.u32 %index, %b, {}, %t;
            mad.wide.u32 %mine, %index, 4, %out;
            mov.u32 %slot, tile;
            mad.lo.u32 %slot, %t, 4, %slot;
            {}
            }}",
            self.declarations,
            self.threads,
            expand(&self.body)
        )
    }

    pub fn program(&self) -> Program {
        let map = self.map.map(|map| Argument::Map(Rc::new(move |at| map(at[0], at[1]))));
        let words = (self.blocks * self.threads).max(1024) as usize;
        Program {
            ptx: self.ptx(),
            blocks: self.blocks,
            block: [self.threads, 1, 1],
            dynamic_shared_bytes: self.dynamic_shared_bytes,
            buffers: vec![count(0..1024), vec![0; words]],
            arguments: [Argument::Address(0), Argument::Address(1)]
                .into_iter()
                .chain(map)
                .collect(),
            options: self.options,
        }
    }

    /// The outcome, and the words at `%out` afterwards.
    #[track_caller]
    pub fn run(&self) -> (Result<Report, Failure>, Vec<u32>) {
        self.program().run()
    }

    #[track_caller]
    pub fn output(&self) -> Vec<u32> {
        match self.run() {
            (Ok(_), words) => words,
            (Err(failure), _) => panic!("{failure}"),
        }
    }

    /// Asserts how `%out` starts, under several seeds.
    #[track_caller]
    pub fn gives(&self, expected: impl IntoIterator<Item = u32>) {
        let expected = count(expected);
        for seed in 0..4 {
            assert_eq!(self.clone().seed(seed).output()[..expected.len()], expected, "seed {seed}");
        }
    }

    #[track_caller]
    pub fn error(&self) -> Error {
        self.run().0.expect_err("the launch should fail").error
    }

    /// Asserts that its first error has this class, and a text that holds `words`.
    #[track_caller]
    pub fn faults(&self, class: Class, words: &str) -> Finding {
        match self.error() {
            Error::Findings(errors)
                if errors[0].class == class && text(&errors[0]).contains(words) =>
            {
                errors[0].clone()
            }
            other => panic!("expected {class} with `{words}`, got: {other}"),
        }
    }
}

/// All that a finding says in words, without the source lines.
pub fn text(finding: &Finding) -> String {
    let labels = finding.locations.iter().map(|location| &location.label);
    let parts = [&finding.message].into_iter().chain(labels).chain(&finding.notes);
    parts.chain([&finding.help]).cloned().collect::<Vec<_>>().join("\n")
}

pub fn count(words: impl IntoIterator<Item = u32>) -> Vec<u32> {
    words.into_iter().collect()
}

/// Gives each statement a line of its own, and writes out those in capitals.
fn expand(body: &str) -> String {
    let body = body.replace("; //", ";\t//").replace("; ", ";\n");
    let mut section = None;
    let mut lines = Vec::new();
    for (number, line) in body.lines().enumerate() {
        let words: Vec<_> = line.trim_end().trim_end_matches(';').split_whitespace().collect();
        if let ["ONLY" | "ALL", ..] = words[..] {
            lines.extend(section.take());
        }
        lines.push(match words[..] {
            ["INIT", ref counts @ ..] => init(counts),
            ["WAIT", parity] => wait(number, parity, "bar"),
            ["WAIT", parity, barrier] => wait(number, parity, barrier),
            ["ONLY", threads] => {
                section = Some(format!("others{number}:"));
                only(number, threads)
            }
            ["ALL"] => continue,
            ["UNTIL", comparison, value, ref instruction @ ..] => format!(
                "again{number}:\n{};\nsetp.{comparison}.u32 %done, %r0, {value};\n@!%done bra again{number};",
                instruction.join(" ")
            ),
            _ => line
                .replace("LOAD", "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes")
                .replace("STORE", "cp.async.bulk.global.shared::cta.bulk_group"),
        });
    }
    lines.extend(section);
    lines.join("\n")
}

fn init(counts: &[&str]) -> String {
    let init =
        |(barrier, count)| format!("@%first mbarrier.init.shared.b64 [{barrier}], {count};\n");
    ["bar", "bar+8"].iter().zip(counts).map(init).collect::<String>() + "bar.sync 0;"
}

fn only(number: usize, threads: &str) -> String {
    let skip = |test, bound| {
        format!("setp.{test}.u32 %done, %index, {bound};\n@%done bra others{number};")
    };
    match threads.split_once("..") {
        Some((start, end)) => format!("{}\n{}", skip("lt", start), skip("ge", end)),
        None => skip("ne", threads),
    }
}

fn wait(number: usize, parity: &str, barrier: &str) -> String {
    format!(
        "mov.u64 %start, %globaltimer;
        wait{number}:
        mbarrier.try_wait.parity.shared.b64 %done, [{barrier}], {parity};
        @%done bra done{number};
        mov.u64 %now, %globaltimer;
        sub.u64 %now, %now, %start;
        setp.lt.u64 %done, %now, 1000;
        @%done bra wait{number};
        trap;
        done{number}:"
    )
}
