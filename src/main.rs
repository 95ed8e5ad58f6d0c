//! nclu finds where Nomad, Consul and their files disagree. `docs/architecture.md` is the map.

mod cli;
mod collect;
mod engine;
mod facts;
mod finding;
#[cfg(test)]
mod fuzzing;
#[cfg(test)]
mod generated;
mod model;
mod parse;
mod render;
mod rules;
mod snapshot;
mod text;
mod views;

fn main() -> std::process::ExitCode {
    cli::main()
}
