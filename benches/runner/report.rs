//! Turns the runner's lines into docs/performance.md.

use crate::row::{Resources, Row};
use crate::{FAMILIES, Result, sweep};

const METHOD: &str = "\
Each row first checks our result on a poisoned output. Ours is called through the public API with
the default checks on, and takes turns with its peers in short rounds. Times are medians. Unless a
section says otherwise, they come from events around the launch, with the L2 cache flushed. Speed is
the peer's time over ours: above 1, ours is faster.

This page is generated. To measure again, with the second command on a machine with a GPU:

```sh
.ci/bundle
target/gpu/bench > run.jsonl
target/gpu/bench --report run.jsonl > docs/performance.md
target/gpu/bench --chart run.jsonl > docs/speed.svg
```";

pub fn read(path: &str) -> Result<Vec<Row>> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let parse = |(line, number)| {
        serde_json::from_str(line).map_err(|error| format!("{path}:{number}: {error}").into())
    };
    let rows: Vec<Row> = lines.map(parse).collect::<Result<_>>()?;
    if rows.is_empty() {
        return Err(format!("{path} has no rows").into());
    }
    if let Some(row) = rows.iter().find(|row| FAMILIES.iter().all(|f| f.name != family_name(row))) {
        return Err(format!("{path}: row `{}` is of no known family", row.id).into());
    }
    Ok(rows)
}

/// There is none of no speeds.
pub fn geomean(speeds: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = speeds.fold((0, 0.0), |(count, sum), speed| (count + 1, sum + speed.ln()));
    (count > 0).then(|| (sum / f64::from(count)).exp())
}

pub fn print(path: &str) -> Result<()> {
    let rows = read(path)?;
    println!("# Performance\n\n{METHOD}");
    for family in FAMILIES {
        let rows: Vec<&Row> = rows.iter().filter(|row| family_name(row) == family.name).collect();
        if !rows.is_empty() {
            println!("\n## {}\n\n{}\n", family.name, family.description);
            if family.name == sweep::FAMILY.name {
                sweep::print_summary(&rows);
            } else {
                print_table(&rows);
            }
            print_resources(&rows);
        }
    }
    Ok(())
}

fn family_name(row: &Row) -> &str {
    row.id.split_once('/').map_or(&row.id, |(name, _)| name)
}

fn print_table(rows: &[&Row]) {
    println!("| Row | Device | Ours (µs) | Peer | Peer (µs) | Speed | Error |");
    println!("|---|---|--:|---|--:|--:|--:|");
    for Row { id, device, ours_us, peers, error, .. } in rows {
        let error = if *error == 0.0 { "0".into() } else { format!("{error:.1e}") };
        let mut peers =
            peers.iter().map(|(name, us)| format!("{name} | {us:.2} | {:.3}", us / ours_us));
        let first = peers.next().unwrap_or_else(|| "| |".into());
        println!("| `{id}` | {device} | {ours_us:.2} | {first} | {error} |");
        peers.for_each(|peer| println!("| | | | {peer} | |"));
    }
}

fn print_resources(rows: &[&Row]) {
    let rows: Vec<_> =
        rows.iter().filter_map(|row| Some((&row.id, row.resources.as_ref()?))).collect();
    if !rows.is_empty() {
        println!("\n| Row | Cores | Peak memory (MiB) | Unchecked (MiB) |\n|---|--:|--:|--:|");
    }
    for (id, Resources { cores, peak_mib, unchecked_peak_mib }) in rows {
        let [peak, unchecked] = [peak_mib, unchecked_peak_mib]
            .map(|mib| mib.map_or_else(String::new, |mib| mib.to_string()));
        println!("| `{id}` | {cores} | {peak} | {unchecked} |");
    }
}
