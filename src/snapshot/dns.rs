//! What a DNS server said of a name.

use super::Answer;

kept! {
    pub struct Resolution {}
}

impl Answer for Resolution {}
