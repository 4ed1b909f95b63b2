//! The `crawltally` binary: parses flags, runs a subcommand and maps its outcome to an exit code.

mod alerts;
mod allocator;
mod cli;
mod commands;
mod destination;
mod evidence;
mod examples;
mod final_verdicts;
mod json_flag;
#[cfg(all(target_env = "gnu", target_os = "linux", target_feature = "crt-static"))]
mod nss;
mod outcome;
mod private_file;
mod selection;
mod settings;
mod stderr;
mod stdin;
mod suspects;
mod thread_pool;

use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_os = "linux", target_feature = "crt-static"))]
    nss::use_built_in_name_services();
    outcome::to_exit_code(cli::Cli::from_env().run())
}
