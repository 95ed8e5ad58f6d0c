//! Reads an agent's response, up to a size limit, and turns it into an outcome.

use std::io::{self, Read};
use std::time::Duration;

use bytes::{Buf, Bytes};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::Response;
use reqwest::header::RETRY_AFTER;
use tokio::runtime::Handle;

use super::failure::Call;
use super::run_blocking;
use crate::parse::error::{Error, ErrorKind};
use crate::snapshot::{Cost, Outcome, Request, list};

const MAX_LIST_BYTES: u64 = 1 << 30;
const MAX_OBJECT_BYTES: u64 = 64 << 20;
const MAX_ERROR_BYTES: u64 = 4096;
/// A shorter answer is decoded in a millisecond or two, which needs no thread of its own.
const STREAM_FROM_BYTES: u64 = 256 << 10;
/// A follower hears from its leader several times a second, and an election takes a few seconds.
const MAX_LAST_CONTACT: Duration = Duration::from_secs(10);

/// Errors that a retry within a second will not fix.
const PERMANENT_ERRORS: &[ErrorKind] = &[
    ErrorKind::NoLeader,
    ErrorKind::NoPath,
    ErrorKind::DatacenterUnavailable,
    ErrorKind::UnknownAllocation,
    ErrorKind::UnknownToken,
    ErrorKind::PermissionDenied,
    ErrorKind::AclsDisabled,
    ErrorKind::RpcConnectionFailed,
];

pub struct Reply {
    status: u16,
    /// Whether the agent says that ACLs filtered the answer.
    filtered: bool,
    /// Whether the agent says that the list has more pages.
    paged: bool,
    /// Whether the server lost contact with its leader so long ago that its data may be wrong.
    pub outdated: bool,
    /// The wait that the response asks for before a retry, or zero.
    pub retry_after: Duration,
    body: Body,
}

enum Body {
    Answer(Outcome),
    Error { error: Error, is_from_proxy: bool },
}

pub enum BodyError {
    LargerThan(String),
    Io(io::Error),
}

impl From<io::Error> for BodyError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::OutOfMemory => Self::LargerThan("the free memory".into()),
            io::ErrorKind::FileTooLarge => {
                Self::LargerThan(format!("{} MiB in one entry", list::MAX_ITEM_BYTES >> 20))
            }
            _ => Self::Io(error),
        }
    }
}

impl Reply {
    pub async fn read(response: Response, call: &Call<'_>) -> Result<Self, BodyError> {
        let (request, status) = (call.request, response.status().as_u16());
        let product = call.config.product.description();
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let number = |name: &str| header(name).and_then(|it| it.parse().ok()).unwrap_or(0);
        let filtered = product.filtered_header.and_then(header) == Some("true");
        let paged = product.next_page_header.and_then(header).is_some_and(|it| !it.is_empty());
        let outdated =
            Duration::from_millis(number(product.last_contact_header)) > MAX_LAST_CONTACT;
        let retry_after = header(RETRY_AFTER.as_str()).and_then(wait_for).unwrap_or_default();
        let body = match status {
            200 => Body::Answer(decode(response, request).await?),
            _ => read_error(response, request).await?,
        };
        Ok(Self { status, filtered, paged, outdated, retry_after, body })
    }

    pub fn says_no_leader(&self) -> bool {
        matches!(&self.body, Body::Error { error, .. } if error.is(ErrorKind::NoLeader))
    }

    pub fn is_transient(&self, request: &Request) -> bool {
        let Body::Error { error, .. } = &self.body else { return false };
        matches!(self.status, 429 | 500 | 502..=504)
            && (!error.is_any(PERMANENT_ERRORS) || error.is(ErrorKind::SharedConnectionFailed))
            && !error.is_any(request.endpoint.absent_on)
    }

    pub fn outcome(self, call: &Call) -> Outcome {
        match self.body {
            Body::Answer(Outcome::Known(held)) if self.filtered => {
                Outcome::Partial(held, call.filtered())
            }
            Body::Answer(Outcome::Known(held)) if self.paged => {
                Outcome::Partial(held, call.paged())
            }
            Body::Answer(Outcome::Absent) if self.filtered => Outcome::Unknown(call.filtered()),
            Body::Answer(outcome) => outcome,
            // A proxy's 404 does not prove that the object is absent.
            Body::Error { is_from_proxy: false, .. } if self.status == 404 => Outcome::Absent,
            Body::Error { error, .. } if error.is_any(call.request.endpoint.absent_on) => {
                Outcome::Absent
            }
            Body::Error { error, .. } => Outcome::Unknown(call.status_failure(self.status, &error)),
        }
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn wait_for(retry_after: &str) -> Option<Duration> {
    retry_after.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(retry_after).ok()?;
        Timestamp::now().duration_until(date).try_into().ok()
    })
}

async fn read_error(mut response: Response, request: &Request) -> io::Result<Body> {
    let status = response.status().as_u16();
    let may_answer = matches!(status, 429 | 503) && request.endpoint.health_is_status;
    let limit = if may_answer { MAX_OBJECT_BYTES } else { MAX_ERROR_BYTES };
    let mut body = read_at_least(&mut response, limit).await?;
    // A proxy's own 503 may be a JSON object, but is never a list.
    if may_answer && matches!((status, body.first()), (_, Some(b'[')) | (429, Some(b'{'))) {
        return request.receive(body.as_slice()).map(Body::Answer);
    }
    body.truncate(MAX_ERROR_BYTES as usize);
    let is_from_proxy = is_from_proxy(body.trim_ascii(), request);
    Ok(Body::Error { error: Error::parse(&String::from_utf8_lossy(&body)), is_from_proxy })
}

/// An agent's errors are plain text. They are never HTML or JSON, and never start with the status.
fn is_from_proxy(body: &[u8], request: &Request) -> bool {
    match request.endpoint.not_found_body {
        Some(own) => body != own.as_bytes(),
        None => matches!(body, [b'<' | b'{', ..] | [b'4', b'0', b'4', ..]),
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
    run_blocking(move || {
        let mut body = BlockingBody { chunk: start.into(), response }.take(limit + 1);
        let outcome = request.receive(&mut body)?;
        if body.limit() == 0 { Err(too_large()) } else { Ok(outcome) }
    })
    .await
}

/// Returns fewer bytes only if the body ends first.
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
    /// The bytes that have arrived and have not been read yet.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(wait_for("3"), Some(Duration::from_secs(3)));
        assert!(wait_for("Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(86_400)));
        assert_eq!([wait_for("Mon, 01 Jan 2001 00:00:00 GMT"), wait_for("soon")], [None, None]);
    }
}
