//! What is wrong with a job file as a file. Messages name keys and types, never values.

use super::span::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// Nomad would refuse the file.
    Invalid,
    UnsetVariable,
    /// A key that another version of Nomad may know.
    UnknownKey,
    /// `file()` finds its file only when Nomad is run from the job's folder.
    RelativePath,
    /// Nomad may well accept it, but nclu cannot follow.
    Unsupported,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub kind: ProblemKind,
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
    /// What to write instead of the span.
    pub replacement: Option<String>,
}

pub type Outcome<T> = Result<T, Box<Problem>>;

impl Problem {
    pub fn new(kind: ProblemKind, span: &Span, message: impl Into<String>) -> Box<Self> {
        let (span, message) = (span.clone(), message.into());
        Box::new(Self { kind, span, message, help: None, replacement: None })
    }

    pub fn invalid(span: &Span, message: impl Into<String>) -> Box<Self> {
        Self::new(ProblemKind::Invalid, span, message)
    }

    pub fn help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    /// Offers the name that was probably meant, if there is one.
    pub fn meant(mut self: Box<Self>, name: Option<&str>) -> Box<Self> {
        let Some(name) = name else { return self };
        self.replacement = Some(name.to_owned());
        self.help(format!("write \"{name}\""))
    }
}
