//! Runs requests concurrently on tokio, for synchronous callers.

use std::collections::HashSet;
use std::mem::ManuallyDrop;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;

use super::sources::{Options, Sources};
use crate::snapshot::{Connection, Failure, FailureKind, Outcome, Request, Time};

/// Below 16, because a request that finds no idle connection may open an extra connection.
const MAX_CONCURRENT_REQUESTS: usize = 10;
/// Few, because the threads mostly wait, and glibc gives each thread its own heap.
const WORKER_THREADS: usize = 2;

/// Called when each request ends.
pub type Observer = Box<dyn Fn(&Request, &Outcome, Duration)>;

type Finished = (Request, Outcome, Duration);

pub struct Reader {
    /// Never shut down, because a shutdown would wait for a hanging resolver.
    runtime: ManuallyDrop<Runtime>,
    sources: Arc<Sources>,
    permits: Arc<Semaphore>,
    /// The keys of the requests that have been started and not yet handed back.
    pending: HashSet<String>,
    sender: mpsc::Sender<Finished>,
    receiver: mpsc::Receiver<Finished>,
    observer: Observer,
    deadline: Instant,
    last_read: Instant,
}

impl Reader {
    pub fn new(options: Options, limit: Duration, observer: Observer) -> Result<Self> {
        let sources = Arc::new(Sources::new(options)?);
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(WORKER_THREADS)
            .enable_all()
            .build()
            .context("cannot start the threads that make requests")?;
        let (sender, receiver) = mpsc::channel();
        Ok(Self {
            runtime: ManuallyDrop::new(runtime),
            sources,
            permits: Arc::new(Semaphore::new(MAX_CONCURRENT_REQUESTS)),
            pending: HashSet::new(),
            sender,
            receiver,
            observer,
            deadline: Instant::now() + limit,
            last_read: Instant::now(),
        })
    }

    /// Sets a new time limit, and forgets which agents did not answer.
    pub fn renew(&mut self, limit: Duration) {
        self.deadline = Instant::now() + limit;
        self.sources.forget_failures();
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// The time since [`Self::wait`] last handed back an outcome.
    pub fn time_since_last_read(&self) -> Duration {
        self.last_read.elapsed()
    }

    pub fn connection(&self) -> Connection {
        self.sources.connection()
    }

    /// The time on Nomad's clock, which set the timestamps that rules check. Until Nomad answers,
    /// this is the time on Consul's clock, or else on this host.
    pub fn now(&self) -> Time {
        self.sources.now()
    }

    /// Starts a request in the background, unless the same one is pending.
    pub fn start(&mut self, request: Request) {
        if !self.pending.insert(request.key()) {
            return;
        }
        let (sources, permits) = (self.sources.clone(), self.permits.clone());
        let (sender, deadline) = (self.sender.clone(), self.deadline);
        // A short time limit must leave time for the request itself, and for a second reading.
        let delay = request.endpoint.delay.min(self.time_left() / 4);
        self.runtime.spawn(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let _permit = permits.acquire().await;
            let (began, copy) = (Instant::now(), request.clone());
            // A separate task, so that a panic fails only this read.
            let fetched = tokio::spawn(async move { sources.fetch(&copy, deadline).await }).await;
            let outcome = fetched.unwrap_or_else(|_| {
                Outcome::Unknown(Failure::new(
                    FailureKind::Other,
                    "the read failed because of a bug in nclu",
                ))
            });
            sender.send((request, outcome, began.elapsed())).ok();
        });
    }

    /// How many requests have been started and not yet handed back by [`Self::wait`].
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// The key and the outcome of the next request to finish.
    ///
    /// `None` when no request is pending, or when `timeout` passes first.
    pub fn wait(&mut self, timeout: Option<Duration>) -> Option<(String, Outcome)> {
        if self.pending.is_empty() {
            return None;
        }
        let (request, outcome, time) = match timeout {
            Some(timeout) => self.receiver.recv_timeout(timeout).ok()?,
            None => self.receiver.recv().ok()?,
        };
        self.last_read = Instant::now();
        (self.observer)(&request, &outcome, time);
        Some((self.pending.take(&request.key())?, outcome))
    }
}

#[cfg(test)]
mod tests;
