//! nclu finds where Nomad, Consul and their files disagree. `docs/architecture.md` is the map.

mod cli;
mod collect;
mod finding;
#[cfg(test)]
mod generated;
mod model;
mod render;
mod rules;
mod snapshot;
mod syntax;
mod views;

fn main() -> std::process::ExitCode {
    cli::main()
}
