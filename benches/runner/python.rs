//! Peers that live in Python, and take their turns in the same run.
//!
//! A script prints `ready` once it has checked its results. Then, for each name that it reads, it
//! runs one round of that peer and prints the samples as a JSON array on one line.

use crate::Result;
use crate::timing::Round;
use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::NamedTempFile;

pub struct Python {
    process: RefCell<Child>,
    output: RefCell<BufReader<ChildStdout>>,
    /// Triton reads a kernel's source back from its file.
    _script: NamedTempFile,
}

impl Python {
    /// Starts the script, or says on standard error why its peers are left out.
    pub fn start(source: &str, arguments: &[String]) -> Option<Self> {
        let started = Self::try_start(source, arguments);
        started.inspect_err(|error| eprintln!("note: leaving out the Python peers: {error}")).ok()
    }

    fn try_start(source: &str, arguments: &[String]) -> Result<Self> {
        let mut script = NamedTempFile::with_suffix(".py")?;
        script.write_all(source.as_bytes())?;
        let mut process = Command::new("python3")
            .arg(script.path())
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(process.stdout.take().ok_or("the script has no output")?);
        let python = Self { process: process.into(), output: output.into(), _script: script };
        while python.read_line()?.trim() != "ready" {}
        Ok(python)
    }

    pub fn peer(&self, name: &'static str) -> (&'static str, Round<'_>) {
        (name, Box::new(move || self.round(name)))
    }

    /// The samples with which the script answers one line.
    pub fn round(&self, request: &str) -> Result<Vec<f64>> {
        let mut process = self.process.borrow_mut();
        writeln!(process.stdin.as_mut().ok_or("the script has no input")?, "{request}")?;
        let samples: Option<_> = serde_json::from_str(&self.read_line()?)?;
        Ok(samples.ok_or("the Python peer failed")?)
    }

    fn read_line(&self) -> Result<String> {
        let mut line = String::new();
        match self.output.borrow_mut().read_line(&mut line)? {
            0 => Err("the Python script stopped".into()),
            _ => Ok(line),
        }
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Waiting closes the script's input, at which it ends.
        let _ = self.process.get_mut().wait();
    }
}
