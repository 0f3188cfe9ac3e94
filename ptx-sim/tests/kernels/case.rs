//! Wraps a few lines of PTX in a kernel, and runs it.

use ptx_sim::{
    Deadlock, Error, Failure, Fault, Launch, Options, Report, Simulator, Site, Target, TensorMap,
};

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
/// `INIT n;` initialises `bar` for the block, and `WAIT parity;` waits on it under a watchdog.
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

    pub fn declare(self, declarations: &'static str) -> Self {
        Self { declarations, ..self }
    }

    pub fn map(self, map: fn(u64, u64) -> TensorMap) -> Self {
        Self { map: Some(map), ..self }
    }

    pub fn ptx(&self) -> String {
        let body: Vec<_> = self.body.lines().enumerate().map(expand).collect();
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
            body.join("\n")
        )
    }

    /// The outcome, and the words at `%out` afterwards.
    #[track_caller]
    pub fn run(&self) -> (Result<Report, Failure>, Vec<u32>) {
        let simulator = Simulator::new(Target::Sm90a, self.options);
        let module = simulator.load(&self.ptx()).unwrap();
        let mut words = vec![0u32; (self.blocks * self.threads).max(1024) as usize];
        let input = simulator.allocate(4096).unwrap();
        let output = simulator.allocate(4 * words.len() as u64).unwrap();
        simulator.write(input, bytemuck::cast_slice(&count(0..1024))).unwrap();
        let mut parameters = [input.to_le_bytes(), output.to_le_bytes()].concat();
        parameters.resize(64, 0);
        parameters.extend(self.map.map_or([0; 128], |map| map(input, output).encode()));

        let (grid, block) = ([self.blocks, 1, 1], [self.threads, 1, 1]);
        let launch = Launch::new(grid, block, self.dynamic_shared_bytes, &parameters);
        let outcome = simulator.launch(&module.entries()[0], launch);
        simulator.read(output, bytemuck::cast_slice_mut(&mut words)).unwrap();
        (outcome, words)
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

    /// Asserts that it faults with a message that holds `words`.
    #[track_caller]
    pub fn faults(&self, words: &str) -> (Fault, Site) {
        match self.error() {
            Error::Fault { fault, site } if fault.to_string().contains(words) => (*fault, *site),
            other => panic!("expected a fault with `{words}`, got: {other}"),
        }
    }

    #[track_caller]
    pub fn deadlock(&self) -> Deadlock {
        match self.error() {
            Error::Deadlock(deadlock) => deadlock,
            other => panic!("expected a deadlock, got: {other}"),
        }
    }
}

pub fn count(words: impl IntoIterator<Item = u32>) -> Vec<u32> {
    words.into_iter().collect()
}

fn expand((number, line): (usize, &str)) -> String {
    match line.trim().trim_end_matches(';').split_once(' ') {
        Some(("INIT", count)) => {
            format!("@%first mbarrier.init.shared.b64 [bar], {count};\nbar.sync 0;")
        }
        Some(("WAIT", parity)) => format!(
            "mov.u64 %start, %globaltimer;
            wait{number}:
            mbarrier.try_wait.parity.shared.b64 %done, [bar], {parity};
            @%done bra done{number};
            mov.u64 %now, %globaltimer;
            sub.u64 %now, %now, %start;
            setp.lt.u64 %done, %now, 1000;
            @%done bra wait{number};
            trap;
            done{number}:"
        ),
        _ => line.to_owned(),
    }
}
