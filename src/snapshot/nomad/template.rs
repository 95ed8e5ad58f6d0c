//! A task's templates, and what they read. No template text is kept.

use crate::snapshot::Answer;

kept! {
    pub struct Template {
        #[serde(rename = "EmbeddedTmpl", skip_serializing)]
        pub text: String,
        pub source_path: String,
        pub dest_path: String,
        pub left_delim: String,
        pub right_delim: String,
        pub change_mode: String,
    }

    pub struct Variable {
        pub namespace: String,
        pub path: String,
    }

    pub struct RenderedFile {}
}

impl Template {
    pub(super) fn scrub(&mut self, _env: &dyn Fn(&str) -> Option<String>) {
        self.text = String::new();
    }

    /// Whether it asks Consul anything.
    pub fn uses_consul(&self) -> bool {
        false
    }
}

impl Answer for Variable {}
impl Answer for RenderedFile {}
