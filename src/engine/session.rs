//! A snapshot that grows as the rules ask for more.

use std::time::{Duration, Instant};

use crate::collect::Reader;
use crate::facts::{Cache, Cluster, Scope};
use crate::snapshot::Snapshot;

/// The pause before reading again, so that a write in progress can finish.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Live,
    Snapshot,
    Demo,
    Offline,
}

pub struct Session {
    pub source: Source,
    pub snapshot: Snapshot,
    /// `None` for a saved snapshot, to which nothing can be added.
    pub reader: Option<Reader>,
    pub began: Instant,
}

impl Session {
    /// Runs `question`, reads the data that it was missing, and repeats until nothing is missing.
    pub fn ask<T>(&mut self, scope: &Scope, question: impl Fn(&Cluster) -> T) -> T {
        let Self { snapshot, reader, .. } = self;
        let Some(reader) = reader else { return question(&Cluster::new(snapshot, scope)) };
        let mut cache = Cache::default();
        loop {
            snapshot.taken = reader.now();
            let began = Instant::now();
            let cluster = Cluster::resume(snapshot, scope, cache);
            let (answer, missing);
            (answer, (cache, missing)) = (question(&cluster), cluster.pause());
            let cost = began.elapsed().max(Duration::from_millis(5));
            missing.into_iter().for_each(|request| reader.start(request));
            if reader.pending() == 0 {
                return answer;
            }
            // A slow list must not hold up the reads that do not depend on it, so the question
            // runs again when nothing has arrived for about as long as the question takes.
            snapshot.reads.extend(reader.wait(None));
            snapshot.reads.extend(std::iter::from_fn(|| reader.wait(Some(cost))));
        }
    }

    /// Waits until the reads so far are old enough. Returns false if no time is left to read again.
    pub(super) fn pause(&self) -> bool {
        let Some(reader) = &self.reader else { return true };
        let has_time = reader.time_left() >= PAUSE;
        if has_time {
            std::thread::sleep(PAUSE.saturating_sub(reader.time_since_last_read()));
        }
        has_time
    }

    /// Pauses, then drops all reads. Returns false if no time is left for another reading.
    pub(super) fn start_reading_again(&mut self) -> bool {
        let has_time = self.pause();
        if has_time {
            self.snapshot.reads.clear();
        }
        has_time
    }

    /// Asks in a reading of its own, and keeps the present reading. The two share only the reads
    /// whose keys pass `keep`.
    pub(super) fn ask_afresh<T>(
        &mut self,
        scope: &Scope,
        keep: impl Fn(&str) -> bool,
        question: impl Fn(&Cluster) -> T,
    ) -> T {
        let kept = self.snapshot.reads.iter().filter(|(key, _)| keep(key));
        let kept = kept.map(|(key, outcome)| (key.clone(), outcome.clone())).collect();
        let (reads, taken) =
            (std::mem::replace(&mut self.snapshot.reads, kept), self.snapshot.taken);
        let answer = self.ask(scope, question);
        (self.snapshot.reads, self.snapshot.taken) = (reads, taken);
        answer
    }

    /// Drops all reads and remembered failures, and sets a new timeout.
    pub(super) fn restart(&mut self, timeout: Duration) {
        self.reader.iter_mut().for_each(|reader| reader.renew(timeout));
        self.snapshot.reads.clear();
    }

    /// A saved answer is decoded on first use. This decodes the largest answers early, on two
    /// threads.
    pub(super) fn decode_largest_answers(&self) {
        let (snapshot, scope) = (&self.snapshot, &Scope::default());
        std::thread::scope(|threads| {
            threads.spawn(|| Cluster::new(snapshot, &Scope::default()).allocs().is_ok());
            let cluster = Cluster::new(snapshot, scope);
            cluster.jobs();
            if let Ok(consul) = cluster.consul() {
                let names = consul.service_names().into_iter().flatten();
                names.for_each(|name| drop(consul.instances(name)));
            }
        });
    }
}

/// Leaks the snapshot: the process is about to exit, and freeing it can take a tenth of the run.
impl Drop for Session {
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.snapshot));
    }
}
