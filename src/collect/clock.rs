//! An agent's clock, as the `Date` headers of its answers show it.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

use crate::snapshot::Time;

#[derive(Default)]
pub struct Clock {
    /// How far the agent's clock is ahead of this host's. Zero until a header proves otherwise.
    offset_ms: AtomicI64,
    is_set: AtomicBool,
}

impl Clock {
    /// Whether the agent has sent its time.
    pub fn is_set(&self) -> bool {
        self.is_set.load(Relaxed)
    }

    pub fn now(&self) -> Time {
        let (now, offset) = (Timestamp::now(), self.offset_ms.load(Relaxed));
        Time(now.checked_add(SignedDuration::from_millis(offset)).unwrap_or(now))
    }

    /// Moves the clock as little as it takes to agree with a `Date` header.
    ///
    /// The header has whole seconds, and was written between `sent` and `received` on this host.
    pub fn observe(&self, date: &[u8], sent: Timestamp, received: Timestamp) {
        let Ok(date) = DateTimeParser::new().parse_timestamp(date) else { return };
        let min_offset = date.as_millisecond() - received.as_millisecond();
        let max_offset = date.as_millisecond() + 1000 - sent.as_millisecond();
        self.is_set.store(true, Relaxed);
        self.offset_ms.fetch_min(max_offset, Relaxed);
        self.offset_ms.fetch_max(min_offset, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offset after answers with this date. Each has its send and receive time, in milliseconds
    /// after noon.
    fn offset_ms(date: &str, answers: &[(i64, i64)]) -> i64 {
        let noon: Timestamp = "2026-01-05T12:00:00Z".parse().unwrap();
        let (clock, at) = (Clock::default(), |ms| noon + SignedDuration::from_millis(ms));
        for &(sent, received) in answers {
            clock.observe(date.as_bytes(), at(sent), at(received));
        }
        clock.offset_ms.into_inner()
    }

    const NOON: &str = "Mon, 05 Jan 2026 12:00:00 GMT";

    #[test]
    fn rounding_and_slow_answers_leave_this_hosts_clock() {
        assert_eq!(offset_ms(NOON, &[(990, 1010), (-9000, 0), (0, 9000)]), 0);
    }

    #[test]
    fn a_clock_that_is_ahead_or_behind_is_followed() {
        assert_eq!(offset_ms("Mon, 05 Jan 2026 13:00:00 GMT", &[(0, 10)]), 3_599_990);
        assert_eq!(offset_ms("Mon, 05 Jan 2026 11:00:00 GMT", &[(0, 10)]), -3_599_000);
    }

    #[test]
    fn a_slow_answer_does_not_undo_what_a_quick_one_showed() {
        assert_eq!(offset_ms(NOON, &[(-5010, -5000), (-6000, 4000)]), 5000);
    }

    #[test]
    fn an_invalid_date_header_is_ignored() {
        assert_eq!(offset_ms("soon", &[(0, 10)]), 0);
    }
}
