//! What an agent sent, read up to a limit, and what it means.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use reqwest::Response;
use tokio::runtime::Handle;

use super::failure::Call;
use super::unblock;
use crate::snapshot::{Cost, Outcome, Request};

const MAX_LIST_BYTES: u64 = 1 << 30;
const MAX_OBJECT_BYTES: u64 = 64 << 20;
const MAX_ERROR_BYTES: u64 = 4096;
/// A shorter answer is decoded in a millisecond or two, which needs no thread of its own.
const STREAM_FROM_BYTES: u64 = 256 << 10;

pub struct Reply {
    status: u16,
    /// Whether the agent says that ACLs shortened it.
    filtered: bool,
    /// `None` for an error.
    answer: Option<Outcome>,
    /// An error's text.
    body: Vec<u8>,
}

pub enum BodyError {
    LargerThan(String),
    Io(io::Error),
}

impl From<io::Error> for BodyError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::OutOfMemory => Self::LargerThan("the free memory".into()),
            _ => Self::Io(error),
        }
    }
}

impl Reply {
    pub async fn read(mut response: Response, call: &Call<'_>) -> Result<Self, BodyError> {
        let (request, status) = (call.request, response.status().as_u16());
        let header = call.link.product.description().filtered_header;
        let filtered =
            header.and_then(|name| response.headers().get(name)).is_some_and(|it| it == "true");
        if status != 200 {
            let may_answer = status == 429 && request.endpoint.unhealthy_is_429;
            let limit = if may_answer { MAX_OBJECT_BYTES } else { MAX_ERROR_BYTES };
            let mut body = read_at_least(&mut response, limit).await?;
            body.truncate(limit as usize);
            let answer = (may_answer && body.starts_with(b"{")).then(|| request.outcome(&body));
            return Ok(Self { status, filtered, answer, body });
        }
        let answer = Some(decode(response, request).await?);
        Ok(Self { status, filtered, answer, body: Vec::new() })
    }

    fn says(&self, words: &str) -> bool {
        String::from_utf8_lossy(&self.body).contains(words)
    }

    pub fn is_transient(&self, request: &Request) -> bool {
        let lasting =
            ["No cluster leader", "No path to", "Unknown allocation", "ACL", "failed to get conn"];
        matches!(self.status, 429 | 500 | 502..=504)
            && self.answer.is_none()
            && !lasting.iter().chain(request.endpoint.absent_on).any(|words| self.says(words))
    }

    pub fn outcome(mut self, call: &Call) -> Outcome {
        let request = call.request;
        let Some(answer) = self.answer.take() else {
            // A proxy's own 404 page says nothing of what the agent has.
            let absent = (self.status == 404 && !self.body.trim_ascii_start().starts_with(b"<"))
                || request.endpoint.absent_on.iter().any(|words| self.says(words));
            return if absent {
                Outcome::Absent
            } else {
                Outcome::Unknown(call.status_failure(self.status, &self.body))
            };
        };
        match answer {
            Outcome::Known(held) if self.filtered => Outcome::Partial(held, call.filtered()),
            Outcome::Absent if self.filtered => Outcome::Unknown(call.filtered()),
            outcome => outcome,
        }
    }
}

async fn decode(mut response: Response, request: &Request) -> Result<Outcome, BodyError> {
    let is_list = request.endpoint.cost == Cost::Bulk && request.agent.is_none();
    let limit = if is_list { MAX_LIST_BYTES } else { MAX_OBJECT_BYTES };
    let too_large = move || BodyError::LargerThan(format!("{} MiB", limit >> 20));
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let start = read_at_least(&mut response, STREAM_FROM_BYTES).await?;
    if (start.len() as u64) < STREAM_FROM_BYTES {
        return Ok(request.receive(start.as_slice())?);
    }
    let request = request.clone();
    unblock(move || {
        let mut body = BlockingBody { chunk: start.into(), response }.take(limit + 1);
        let outcome = request.receive(&mut body)?;
        if body.limit() == 0 { Err(too_large()) } else { Ok(outcome) }
    })
    .await
}

/// Fewer bytes only when the body ends first.
async fn read_at_least(response: &mut Response, bytes: u64) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    while (body.len() as u64) < bytes
        && let Some(chunk) = response.chunk().await.map_err(io::Error::other)?
    {
        body.try_reserve(chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// A body that is still arriving, for a decoder on one of tokio's blocking threads.
struct BlockingBody {
    /// What has arrived and is not read yet.
    chunk: Bytes,
    response: Response,
}

impl Read for BlockingBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match Handle::current().block_on(self.response.chunk()).map_err(io::Error::other)? {
                Some(chunk) => self.chunk = chunk,
                None => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
