//! Runs a kernel of a PTX file on the CPU, and reports what the checker finds.

mod argument;
mod blocks;
mod command;
mod file;
mod json;
mod output;
mod plan;
mod progress;
mod run;
mod signature;

use std::process::ExitCode;

use clap::Parser;

use command::Command;
use run::Outcome;

fn main() -> ExitCode {
    match Command::try_parse() {
        Ok(command) if command.print_launch => output::launch_file(&command.plan),
        Ok(command) => output::finish(&run::run(&command), command.format, command.banks),
        Err(request) if !request.use_stderr() => {
            request.print().ok();
            ExitCode::SUCCESS
        }
        Err(refusal) => {
            let text = refusal.to_string();
            let problem = text.strip_prefix("error: ").unwrap_or(&text).trim_end().to_owned();
            output::finish(&Outcome::refused(problem), command::intended_format(), false)
        }
    }
}
