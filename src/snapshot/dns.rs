//! A DNS server's answer for a name.

use super::Answer;

kept! {
    pub struct Resolution {
        /// How many records answer the question.
        pub answers: usize,
        /// NXDOMAIN. This host's resolver does not say why it has no answer.
        pub no_such_name: bool,
    }
}

impl Answer for Resolution {}
