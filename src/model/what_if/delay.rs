//! How long Nomad waits before it replaces an allocation whose node has stopped answering.

use std::fmt;

use jiff::SignedDuration;

use crate::facts::Outage;
use crate::model::placement::{Displaced, Replacement};
use crate::text::prose::duration;

/// A shorter wait is not worth a finding. The default reschedule delay is 30 seconds.
const LONG: SignedDuration = SignedDuration::from_mins(1);

pub struct Delay {
    pub time: SignedDuration,
    pub setting: DelaySetting,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum DelaySetting {
    /// The group is never rescheduled, so Nomad waits until the allocation counts as lost.
    LostAfter,
    /// A disconnected allocation is replaced like a failed one.
    RescheduleDelay,
    /// Nomad waits until the client must have stopped the allocation.
    StopOnClientAfter,
}

impl Delay {
    /// `None` if the replacements come soon, or never.
    pub fn of(outage: &Outage, displaced: &Displaced) -> Option<Self> {
        if outage.is_drain || displaced.replacement != Replacement::OnAnotherNode {
            return None;
        }
        let group = displaced.group;
        let (block, policy) = (group.disconnect.as_ref(), group.reschedule_policy.as_ref());
        let lost_after = block.map(|it| it.lost_after).max(group.max_client_disconnect);
        let stop_after = block.and_then(|it| it.stop_on_client_after);
        let (nanos, setting) = match lost_after.filter(|nanos| *nanos > 0) {
            Some(lost_after) => match policy.filter(|it| it.unlimited || it.attempts > 0) {
                Some(policy) => (policy.delay?.min(lost_after), DelaySetting::RescheduleDelay),
                None => (lost_after, DelaySetting::LostAfter),
            },
            None => (
                stop_after.max(group.stop_after_client_disconnect)?,
                DelaySetting::StopOnClientAfter,
            ),
        };
        let time = SignedDuration::from_nanos(nanos);
        (time > LONG).then_some(Self { time, setting })
    }
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "would be replaced only after {}", duration(self.time))
    }
}
