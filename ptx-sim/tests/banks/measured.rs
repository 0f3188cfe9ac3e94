//! Runs each access that was measured on an H100.
//!
//! A row gives each lane's offset in bytes, or -1 if it is idle. `patterns.csv` holds chosen patterns,
//! and `random.csv` random ones that no rule was fitted to.

use crate::support::{careless, run};

const PATTERNS: &str = include_str!("patterns.csv");
const RANDOM: &str = include_str!("random.csv");

struct Row<'a> {
    text: &'a str,
    op: &'a str,
    bytes: u32,
    wavefronts: u64,
    /// Shared offsets, then global ones for a copy.
    offsets: Vec<i32>,
}

fn rows<'a>(table: &'a str, ops: &[&str]) -> Vec<Row<'a>> {
    let row = |text: &'a str| {
        let fields: Vec<_> = text.split(',').collect();
        let offsets = fields[3..].iter().flat_map(|field| field.split_whitespace());
        let offsets = offsets.map(|offset| offset.parse().unwrap()).collect();
        let (bytes, wavefronts) = (fields[1].parse().unwrap(), fields[2].parse().unwrap());
        Row { text, op: fields[0], bytes, wavefronts, offsets }
    };
    table.lines().skip(1).map(row).filter(|row| ops.contains(&row.op)).collect()
}

impl Row<'_> {
    fn instruction(&self) -> String {
        let (ty, value) = match self.bytes {
            8 => ("v2.b32".to_owned(), "{%r4, %r5}"),
            16 => ("v4.b32".to_owned(), "{%r4, %r5, %r6, %r7}"),
            bytes => (format!("u{}", 8 * bytes), "%r4"),
        };
        match (self.op, self.bytes) {
            ("ld", _) => format!("ld.shared.{ty} {value}, [%r0]"),
            ("st", _) => format!("st.shared.{ty} [%r0], {value}"),
            ("atom.add", _) => "atom.shared.add.u32 %r4, [%r0], %t".to_owned(),
            ("red.add", _) => "red.shared.add.u32 [%r0], %t".to_owned(),
            ("atom.cas", _) => "atom.shared.cas.b32 %r4, [%r0], %r5, %t".to_owned(),
            ("atom.exch", 4) => "atom.shared.exch.b32 %r4, [%r0], %t".to_owned(),
            ("atom.exch", _) => "atom.shared.exch.b64 %d2, [%r0], %d1".to_owned(),
            (op, _) if op.contains("matrix") => {
                let (name, count) = op.split_once(".x").unwrap();
                let values = ["%r4", "%r5", "%r6", "%r7"][..count.parse().unwrap()].join(", ");
                let opcode = format!("{name}.sync.aligned.m8n8.x{count}.shared.b16");
                match name {
                    "ldmatrix" => format!("{opcode} {{{values}}}, [%r0]"),
                    _ => format!("{opcode} [%r0], {{{values}}}"),
                }
            }
            (copy, bytes) => format!("{copy}.shared.global [%r0], [%d1 + 1024], {bytes}"),
        }
    }

    /// The simulator's wavefronts and ideal.
    fn simulate(&self) -> (u64, u64) {
        let body = format!(
            "mad.wide.u32 %d0, %t, 4, %data;
            ld.global.s32 %r0, [%d0];
            ld.global.s32 %d1, [%d0 + 128];
            setp.ge.s32 %p, %r0, 0;
            add.u32 %r0, %r0, %tile;
            add.u64 %d1, %d1, %data;
            @%p {};
            cp.async.wait_all;",
            self.instruction()
        );
        let (report, _) = run(careless(), [1, 32], &body, &self.offsets);
        let [only] = report.banks.instructions() else { panic!("{}", report.banks) };
        (only.wavefronts, only.ideal)
    }
}

#[track_caller]
fn assert_exact(rows: &[Row], count: usize) {
    assert_eq!(rows.len(), count);
    for row in rows {
        assert_eq!(row.simulate().0, row.wavefronts, "{}", row.text);
    }
}

#[test]
fn loads_and_stores_are_exact() {
    assert_exact(&rows(PATTERNS, &["ld", "st"]), 254);
    assert_exact(&rows(RANDOM, &["ld", "st"]), 552);
}

#[test]
fn matrix_loads_and_stores_are_exact() {
    let ops =
        ["ldmatrix", "stmatrix"].map(|name| [1, 2, 4].map(|count| format!("{name}.x{count}")));
    let ops = Vec::from_iter(ops.iter().flatten().map(String::as_str));
    assert_exact(&rows(PATTERNS, &ops), 40);
    assert_exact(&rows(RANDOM, &ops), 72);
}

#[test]
fn atomics_are_exact() {
    assert_exact(&rows(RANDOM, &["atom.add", "red.add", "atom.cas", "atom.exch"]), 80);
}

#[test]
fn chosen_copies_are_exact() {
    assert_exact(&rows(PATTERNS, &["cp.async.ca", "cp.async.cg"]), 136);
}

#[test]
fn random_copies_are_mostly_exact_and_always_right_about_conflicts() {
    let score = |op| {
        let rows = rows(RANDOM, &[op]);
        let is_exact = |row: &&Row| {
            let (wavefronts, ideal) = row.simulate();
            assert_eq!(wavefronts > ideal, row.wavefronts > ideal, "{}", row.text);
            wavefronts == row.wavefronts
        };
        (rows.iter().filter(is_exact).count(), rows.len())
    };
    assert_eq!([score("cp.async.ca"), score("cp.async.cg")], [(213, 240), (296, 300)]);
}
