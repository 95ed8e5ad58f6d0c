//! What an agent sent, read up to a limit, and what it means.

use std::io::{self, Read};

use reqwest::blocking::Response;

use super::diagnose::Attempt;
use crate::snapshot::{Outcome, Pace, Request};

const LARGEST_LIST: u64 = 1 << 30;
const LARGEST_OBJECT: u64 = 64 << 20;
const LONGEST_ERROR: u64 = 4096;

pub struct Reply {
    status: u16,
    /// Whether Consul says that ACLs shortened it.
    filtered: bool,
    /// `None` for an error.
    answer: Option<Outcome>,
    /// An error's text.
    body: Vec<u8>,
}

pub enum Unread {
    LargerThan(String),
    Broken(io::Error),
}

impl From<io::Error> for Unread {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::OutOfMemory => Self::LargerThan("the free memory".into()),
            _ => Self::Broken(error),
        }
    }
}

impl Reply {
    pub fn read(response: Response, request: &Request) -> Result<Self, Unread> {
        let status = response.status().as_u16();
        let filtered = response
            .headers()
            .get("X-Consul-Results-Filtered-By-ACLs")
            .is_some_and(|value| value == "true");
        let mut body = Vec::new();
        if status != 200 {
            let may_answer = status == 429 && request.endpoint.unhealthy_is_429;
            response
                .take(if may_answer { LARGEST_OBJECT } else { LONGEST_ERROR })
                .read_to_end(&mut body)?;
            let answer = (may_answer && body.starts_with(b"{")).then(|| request.outcome(&body));
            return Ok(Self { status, filtered, answer, body });
        }
        let is_list = request.endpoint.pace == Pace::Bulk && request.agent.is_none();
        let largest = if is_list { LARGEST_LIST } else { LARGEST_OBJECT };
        let too_large = || Unread::LargerThan(format!("{} MiB", largest >> 20));
        if response.content_length().is_some_and(|length| length > largest) {
            return Err(too_large());
        }
        let mut limited = response.take(largest + 1);
        let answer = Some(request.receive(&mut limited)?);
        if limited.limit() == 0 {
            Err(too_large())
        } else {
            Ok(Self { status, filtered, answer, body })
        }
    }

    fn says(&self, words: &str) -> bool {
        String::from_utf8_lossy(&self.body).contains(words)
    }

    pub fn is_worth_repeating(&self, request: &Request) -> bool {
        let lasting =
            ["No cluster leader", "No path to", "Unknown allocation", "ACL", "failed to get conn"];
        matches!(self.status, 429 | 500 | 502..=504)
            && self.answer.is_none()
            && !lasting.iter().chain(request.endpoint.absent_on).any(|words| self.says(words))
    }

    pub fn outcome(mut self, attempt: &Attempt) -> Outcome {
        let request = attempt.request;
        let Some(answer) = self.answer.take() else {
            // A proxy's own 404 page says nothing of what the agent has.
            let absent = (self.status == 404 && !self.body.trim_ascii_start().starts_with(b"<"))
                || request.endpoint.absent_on.iter().any(|words| self.says(words));
            return if absent {
                Outcome::Absent
            } else {
                Outcome::Unknown(attempt.refused(self.status, &self.body))
            };
        };
        match answer {
            Outcome::Known(held) if self.filtered => Outcome::Partial(held, attempt.filtered()),
            Outcome::Absent if self.filtered => Outcome::Unknown(attempt.filtered()),
            outcome => outcome,
        }
    }
}
