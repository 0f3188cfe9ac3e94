//! Spreads cases over child processes: they compile in parallel, and a fault ends only one.
//!
//! A worker is the calling test again. It reads a case's index on a line, and answers on a line.

use super::Case;
use super::gpu::Gpu;
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

const IS_WORKER: &str = "PTX_CONFORMANCE_WORKER";
/// Sets an answer apart from what the test runner prints.
const MARK: &str = "answer: ";
/// A GPU context takes as long to make as several cases take to run.
const CASES_PER_WORKER: usize = 8;

#[derive(Serialize, Deserialize)]
struct Answer {
    /// `None` if this GPU lacks the case's target.
    verdict: Option<Result<(), String>>,
    usable: bool,
}

pub(super) fn is_worker() -> bool {
    std::env::var_os(IS_WORKER).is_some()
}

fn serve(cases: &[Case]) {
    let gpu = Gpu::open();
    for line in std::io::stdin().lines() {
        let case = &cases[line.unwrap().parse::<usize>().unwrap()];
        let verdict = match case.source() {
            Ok(source) => gpu.runs(source.target).then(|| case.compare(&gpu, &source)),
            Err(error) => Some(Err(error)),
        };
        let answer = Answer { verdict, usable: gpu.is_usable() };
        println!("{MARK}{}", serde_json::to_string(&answer).unwrap());
    }
}

struct Worker(Child, BufReader<ChildStdout>);

impl Worker {
    fn start(test: &str) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([test, "--exact", "--include-ignored", "--nocapture"])
            .envs([(IS_WORKER, "1"), ("RAYON_NUM_THREADS", "1"), ("CUDA_CACHE_DISABLE", "1")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the test binary should start");
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    fn ask(&mut self, index: usize) -> Option<Answer> {
        writeln!(self.0.stdin.as_ref()?, "{index}").ok()?;
        let mut lines = (&mut self.1).lines().map_while(Result::ok);
        lines.find_map(|line| serde_json::from_str(line.split_once(MARK)?.1).ok())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // One whose kernel hangs would not end of its own accord.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Compares every case, prints each difference, and fails at the end if there was any.
pub fn compare_in_workers(cases: &[Case]) {
    if is_worker() {
        return serve(cases);
    }
    let (start, thread) = (Instant::now(), std::thread::current());
    let test = thread.name().expect("the test runner names each thread after its test");
    let [next, agreed, failed, skipped] = [0; 4].map(AtomicUsize::new);
    let drive = || {
        let mut worker = None;
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(case) = cases.get(index) else { break };
            let lost = || Answer { verdict: Some(Err("its process died".into())), usable: false };
            let answer = worker.get_or_insert_with(|| Worker::start(test)).ask(index);
            let Answer { verdict, usable } = answer.unwrap_or_else(lost);
            worker.take_if(|_| !usable);
            let count = match verdict {
                None => &skipped,
                Some(Ok(())) => &agreed,
                Some(Err(error)) => {
                    println!("{}: {error}", case.name());
                    &failed
                }
            };
            count.fetch_add(1, Relaxed);
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..cores.min(cases.len().div_ceil(CASES_PER_WORKER)) {
            scope.spawn(drive);
        }
    });
    let [agreed, failed, skipped] = [agreed, failed, skipped].map(AtomicUsize::into_inner);
    let time = start.elapsed();
    println!("{agreed} cases agree, {failed} do not, {skipped} need another GPU ({time:.1?})");
    assert!(failed == 0 && agreed > 0, "the simulator and the GPU do not agree");
}
