//! A DNS server's answer for a name.

use super::Answer;

kept! {
    pub struct Resolution {
        /// How many records answer the question.
        pub answers: usize,
        /// NXDOMAIN. This host's resolver does not tell NXDOMAIN from an empty answer.
        pub no_such_name: bool,
        /// Whether the resolver or the server failed (SERVFAIL), so that the name may exist.
        pub resolver_failed: Option<bool>,
    }
}

impl Answer for Resolution {}
