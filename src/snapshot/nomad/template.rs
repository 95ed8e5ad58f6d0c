//! A task's templates, and what they read. No template text is kept.

use crate::snapshot::Answer;
use crate::syntax::template::{self, Backend, Scan};

kept! {
    pub struct Template {
        #[serde(rename = "EmbeddedTmpl", skip_serializing)]
        pub text: String,
        pub source_path: String,
        pub dest_path: String,
        pub left_delim: String,
        pub right_delim: String,
        pub change_mode: String,
        pub scan: Scan,
    }

    pub struct Variable {
        pub namespace: String,
        pub path: String,
    }

    pub struct RenderedFile {}
}

impl Template {
    pub(super) fn scrub(&mut self, env: &dyn Fn(&str) -> Option<String>) {
        let text = std::mem::take(&mut self.text);
        self.scan = template::scan(&text, &self.left_delim, &self.right_delim, env);
    }

    /// Whether it asks Consul anything.
    pub fn uses_consul(&self) -> bool {
        self.scan.queries.iter().any(|query| query.function.backend() == Backend::Consul)
    }
}

impl Answer for Variable {}
impl Answer for RenderedFile {}
