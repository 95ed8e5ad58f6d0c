//! The errors in a job file itself. Messages name keys and types, never values.

use super::span::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// Nomad would reject the file.
    Invalid,
    UnsetVariable,
    /// A key that the release does not have. A misspelled or misplaced key is `Invalid`.
    UnknownKey,
    /// A key that nclu does not know, for a release that may know the key.
    UnverifiedKey,
    /// `file()` finds its file only if Nomad is run in the job file's directory.
    RelativePath,
    /// Nomad may accept the file, but nclu cannot evaluate it.
    Unsupported,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub kind: ProblemKind,
    pub span: Span,
    /// Do not reword: this becomes the subject's `part`, which baselines store byte for byte.
    pub message: String,
    /// Shown in place of a `message` that would mislead.
    pub summary: Option<String>,
    /// The fix. Its text can change, so it also explains an unclear `message`.
    pub help: Option<String>,
    /// What to write instead of the span.
    pub replacement: Option<String>,
    /// Whether the problem is a key that its block has in no known release.
    pub is_unknown_key: bool,
}

pub type Outcome<T> = Result<T, Box<Problem>>;

impl Problem {
    pub fn new(kind: ProblemKind, span: &Span, message: impl Into<String>) -> Box<Self> {
        let (span, message) = (span.clone(), message.into());
        let (summary, help, replacement) = (None, None, None);
        Box::new(Self { kind, span, message, summary, help, replacement, is_unknown_key: false })
    }

    pub fn invalid(span: &Span, message: impl Into<String>) -> Box<Self> {
        Self::new(ProblemKind::Invalid, span, message)
    }

    pub fn help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    /// Suggests the name that was probably meant, if there is one.
    pub fn meant(mut self: Box<Self>, name: Option<&str>) -> Box<Self> {
        let Some(name) = name else { return self };
        self.replacement = Some(name.to_owned());
        self.help(format!("write \"{name}\""))
    }
}
