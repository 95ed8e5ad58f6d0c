//! One file for each command. Each has `Args`, whose `run` returns the exit code.

mod address;
mod changes;
mod completions;
mod config;
mod connect;
mod csi;
mod doctor;
mod explain;
mod lint;
mod policy;
mod snapshot;
mod template;
mod what_if;
mod why;

use anyhow::Result;

use super::output::OutputArgs;
use super::scope::ScopeArgs;
use super::source::SourceArgs;
use crate::engine::{self, Question, Session};

#[derive(clap::Subcommand)]
pub enum Command {
    Doctor(Box<doctor::Args>),
    Why(Box<why::Args>),
    Changes(Box<changes::Args>),
    Config(Box<config::Args>),
    Address(Box<address::Args>),
    Connect(Box<connect::Args>),
    Template(Box<template::Args>),
    Csi(Box<csi::Args>),
    Lint(Box<lint::Args>),
    WhatIf(Box<what_if::Args>),
    Snapshot(Box<snapshot::Args>),
    Explain(Box<explain::Args>),
    Policy(Box<policy::Args>),
    Completions(Box<completions::Args>),
}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Doctor(args) => args.run(),
            Self::Why(args) => args.run(),
            Self::Changes(args) => args.run(),
            Self::Config(args) => args.run(),
            Self::Address(args) => args.run(),
            Self::Connect(args) => args.run(),
            Self::Template(args) => args.run(),
            Self::Csi(args) => args.run(),
            Self::Lint(args) => args.run(),
            Self::WhatIf(args) => args.run(),
            Self::Snapshot(args) => args.run(),
            Self::Explain(args) => args.run(),
            Self::Policy(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}

// The flags of every command that reports. A doc comment here would replace each command's help.
#[derive(clap::Args, Clone)]
pub struct Common {
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub source: SourceArgs,
}

impl Common {
    fn open(&self) -> Result<Session> {
        self.source.open_for(self.output.is_for_terminal())
    }

    /// Examines the cluster, prints the report, and returns the exit code.
    fn answer(&self, session: &mut Session, question: &Question) -> Result<u8> {
        let verdict = engine::examine(session, question, &self.output.gate.open()?);
        self.output.publish(session, &verdict)
    }
}
