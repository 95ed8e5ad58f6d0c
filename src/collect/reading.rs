//! The reading loop: ask, fetch what was missed, and ask again until nothing is.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::Reader;
use crate::snapshot::{Failure, FailureKind, Outcome, Request, Snapshot, Time};

/// Below 16, because a request that finds no idle connection opens one that may end up spare.
const WORKERS: usize = 10;

impl Reader {
    /// Fills the snapshot until `question`, which returns its misses, can be answered in full.
    pub fn answer<T>(
        &self,
        snapshot: &mut Snapshot,
        mut question: impl FnMut(&Snapshot) -> (T, Vec<Request>),
    ) -> T {
        let (ask, asked) = mpsc::channel::<Request>();
        let (tell, told) = mpsc::channel();
        let asked = Mutex::new(asked);
        let next = || asked.lock().ok()?.recv().ok();
        thread::scope(|workers| {
            // Moved in, so that the workers end when this closure does.
            let ask = ask;
            for _ in 0..WORKERS {
                workers.spawn(|| {
                    while let Some(request) = next() {
                        // A worker that died would leave the loop waiting for ever.
                        let outcome = catch_unwind(AssertUnwindSafe(|| self.fetch(&request)));
                        tell.send((request.key(), outcome.unwrap_or_else(|_| own_bug()))).ok();
                    }
                });
            }
            let mut under_way = HashSet::new();
            loop {
                snapshot.taken = Time(jiff::Timestamp::now());
                let began = Instant::now();
                let (answer, misses) = question(snapshot);
                // A slow list must not hold up the reads that do not depend on it, so the question
                // is asked again after a lull. A costly question waits for a longer one.
                let lull = began.elapsed().max(Duration::from_millis(5));
                for request in misses.into_iter().filter(|request| under_way.insert(request.key()))
                {
                    ask.send(request).ok();
                }
                if under_way.is_empty() {
                    return answer;
                }
                let mut arrival = told.recv().ok();
                while let Some((key, outcome)) = arrival {
                    under_way.remove(&key);
                    snapshot.reads.insert(key, outcome);
                    arrival =
                        if under_way.is_empty() { None } else { told.recv_timeout(lull).ok() };
                }
            }
        })
    }
}

fn own_bug() -> Outcome {
    Outcome::Unknown(Failure::new(FailureKind::Other, "nclu has a bug in reading it"))
}
