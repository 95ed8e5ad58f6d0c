//! The rules' view of a snapshot. A lookup that finds nothing is unknown, and records its request.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::SignedDuration;

use super::cache::{Cached, Misses};
use super::{Cache, Gap, Gaps, Scope, Seen, Unknown, Weight};
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::{
    Answer, Channel, Cost, Failure, FailureKind, Outcome, Product, Read, Request, Snapshot, Time,
};

pub struct Cluster<'s> {
    pub snapshot: &'s Snapshot,
    pub scope: &'s Scope,
    requests: RefCell<BTreeMap<String, Request>>,
    /// The misses of the innermost running computation.
    misses: RefCell<Misses>,
    cache: RefCell<Cache>,
}

impl<'s> Cluster<'s> {
    pub fn new(snapshot: &'s Snapshot, scope: &'s Scope) -> Self {
        Self::resume(snapshot, scope, Cache::default())
    }

    /// Continues from an earlier pass over the same scope, after the snapshot has grown.
    pub fn resume(snapshot: &'s Snapshot, scope: &'s Scope, cache: Cache) -> Self {
        let (requests, misses) = Default::default();
        Self { snapshot, scope, requests, misses, cache: cache.without_stale(snapshot).into() }
    }

    /// The cache to resume with, and the requests that this pass found no outcome for.
    pub fn pause(self) -> (Cache, Vec<Request>) {
        (self.cache.into_inner(), self.requests.into_inner().into_values().collect())
    }

    /// The complete answer. A partial list is unknown, so that no rule takes an entry for missing.
    pub fn get<T: Answer>(&self, read: Read<T>) -> Seen<&'s T> {
        self.look_up(&read.request)?
            .map_or_else(|| Err(self.not_found(&read.request)), require_complete)
    }

    /// Like `get`, but an object that does not exist is `None`.
    pub fn find<T: Answer>(&self, read: Read<T>) -> Seen<Option<&'s T>> {
        self.look_up(&read.request)?.map(require_complete).transpose()
    }

    /// A list that may be partial, to iterate over. The missing part is listed as not checked.
    pub fn get_some<T: Answer>(&self, read: Read<T>) -> Seen<&'s T> {
        self.look_up(&read.request)?
            .map(|(answer, _)| answer)
            .ok_or_else(|| self.not_found(&read.request))
    }

    /// What has been read already. This makes no request and leaves no gap.
    pub fn already_read<T: Answer>(&self, read: Read<T>) -> Option<&'s T> {
        self.already_read_at(&read.request.key())
    }

    pub(super) fn already_read_at<T: Answer>(&self, key: &str) -> Option<&'s T> {
        match self.outcome(key)? {
            Outcome::Known(held) => held.get(),
            _ => None,
        }
    }

    /// Why a request that was already made has failed. This makes no request and leaves no gap.
    pub(super) fn failure_of<T>(&self, read: Read<T>) -> Option<&'s Failure> {
        match self.outcome(&read.request.key())? {
            Outcome::Unknown(failure) => Some(failure),
            _ => None,
        }
    }

    /// Lists something as not checked for a reason other than a failed request.
    pub fn mark_not_checked(&self, what: impl Into<String>, failure: Failure) -> Unknown {
        self.unknown(Gap { what: what.into(), failure, weight: Weight::Ordinary, product: None })
    }

    /// Makes a gap prevent a verdict, for a command that can check nothing without the data.
    pub fn require(&self, gap: &Unknown) {
        self.unknown(Gap { weight: Weight::Core, ..Gap::clone(&gap.0) });
    }

    /// For an answer that would be wrong without all its data. Anything that `read` cannot see
    /// makes the answer unknown, and prevents a verdict.
    pub fn required<T>(&self, read: impl FnOnce() -> Seen<T>) -> Seen<T> {
        let (mut value, gaps) = self.with_own_gaps(read);
        for (gap, _) in gaps.iter() {
            value = Err(self.unknown(Gap { weight: Weight::Core, ..gap.clone() }));
        }
        value
    }

    /// For evidence that only one place can give, such as a node's sockets. What `read` cannot see
    /// is not listed at all, so a finding must say where it could be seen.
    pub fn without_gaps<T>(&self, read: impl FnOnce() -> Seen<T>) -> Option<T> {
        self.with_own_gaps(read).0.ok()
    }

    /// For evidence that an operator need not provide. What `read` cannot see is listed as not
    /// checked, but leaves the exit code alone, even with `--strict`. A request that Nomad or
    /// Consul fails is nobody's choice, so it still prevents a verdict.
    pub fn optionally<T>(&self, read: impl FnOnce() -> T) -> T {
        let (value, gaps) = self.with_own_gaps(read);
        gaps.iter().for_each(|(gap, _)| self.list_as_optional(gap));
        value
    }

    /// Like `optionally`, for evidence that older snapshots do not have. Only a read that was tried
    /// and failed is listed.
    pub fn if_recorded<T>(&self, read: impl FnOnce() -> T) -> T {
        let (value, gaps) = self.with_own_gaps(read);
        let tried = gaps.iter().filter(|(gap, _)| gap.failure.kind != FailureKind::NotRecorded);
        tried.for_each(|(gap, _)| self.list_as_optional(gap));
        value
    }

    fn list_as_optional(&self, gap: &Gap) {
        let has_failed = gap.is_core() && gap.failure.kind.is_outage();
        let weight = if has_failed { Weight::Core } else { Weight::Optional };
        self.unknown(Gap { weight, ..gap.clone() });
    }

    /// Returns the gaps that `read` meets, instead of listing them.
    fn with_own_gaps<T>(&self, read: impl FnOnce() -> T) -> (T, Gaps) {
        let outer = self.misses.take();
        let value = read();
        let inner = self.misses.replace(outer);
        self.misses.borrow_mut().missing_keys.extend(inner.missing_keys);
        (value, inner.gaps)
    }

    /// Asks a question about another scope of the same snapshot. Its requests and gaps count here.
    pub fn in_scope<T>(&self, scope: &Scope, question: impl FnOnce(&Cluster) -> T) -> T {
        let other = Cluster::new(self.snapshot, scope);
        let answer = question(&other);
        self.requests.borrow_mut().extend(other.requests.take());
        let (mut misses, theirs) = (self.misses.borrow_mut(), other.misses.take());
        misses.missing_keys.extend(theirs.missing_keys);
        misses.gaps.merge(theirs.gaps);
        answer
    }

    /// Computes a value once, and again only when a read that it was missing has arrived.
    ///
    /// A key must always hold the same type. `compute` must itself look up any data that may be
    /// partial.
    pub fn cached<T: 'static>(&self, key: &str, compute: impl FnOnce() -> Seen<T>) -> Seen<Rc<T>> {
        self.get_or_compute(key, None, compute)
    }

    /// Caches a rule's result, and records the rule's id with each gap that the rule meets.
    pub fn cached_for_rule<T: 'static>(
        &self,
        rule: &'static str,
        check: impl FnOnce() -> Seen<T>,
    ) -> Seen<Rc<T>> {
        self.get_or_compute(rule, Some(rule), check)
    }

    pub fn age(&self, time: Time) -> SignedDuration {
        self.snapshot.taken.since(time)
    }

    /// Whether less than the settle time has passed since `began`.
    pub fn is_fresh(&self, began: Time) -> bool {
        self.age(began) < self.scope.settle
    }

    /// What is not checked so far.
    pub fn gaps(&self) -> Gaps {
        let about_consul = |gap: &Gap| gap.product == Some(Product::Consul);
        let mut gaps = self.misses.borrow().gaps.clone();
        if !gaps.iter().any(|(gap, _)| about_consul(gap)) || self.uses_consul() {
            return gaps;
        }
        // A cluster that does not use Consul is complete without it. But a Consul that answers with
        // errors may be hiding a fault of its own.
        let has_failed = |gap: &Gap| about_consul(gap) && gap.failure.kind == FailureKind::Failed;
        let is_named = self.snapshot.connection.consul_named;
        // Another program may have Consul's default port.
        let is_consul = || is_named || self.get(consul::leader()).is_ok();
        let answers = self.already_read(consul::services("")).is_some()
            || (gaps.iter().any(|(gap, _)| has_failed(gap)) && is_consul());
        gaps.retain(|gap| {
            let counts = !about_consul(gap) || (answers && gap.failure.kind.is_outage());
            if !counts {
                gap.weight = gap.weight.min(Weight::Ordinary);
            }
            counts || is_named
        });
        gaps
    }

    pub(super) fn unknown(&self, gap: Gap) -> Unknown {
        self.misses.borrow_mut().gaps.note(&gap, None);
        Unknown(Rc::new(gap))
    }

    fn get_or_compute<T: 'static>(
        &self,
        key: &str,
        rule: Option<&'static str>,
        compute: impl FnOnce() -> Seen<T>,
    ) -> Seen<Rc<T>> {
        let earlier = self.cache.borrow().0.get(key).cloned();
        let cached = earlier.unwrap_or_else(|| {
            let outer = self.misses.take();
            let value = compute().map(|value| Rc::new(value) as Rc<dyn Any>);
            let cached = Rc::new(Cached { value, misses: self.misses.replace(outer) });
            self.cache.borrow_mut().0.insert(key.to_owned(), cached.clone());
            cached
        });
        self.misses.borrow_mut().include(key, &cached.misses, rule);
        Ok(cached.value.clone()?.downcast().expect("a key always holds the same type"))
    }

    /// The only access to the snapshot's reads, so that every miss is recorded.
    fn outcome(&self, key: &str) -> Option<&'s Outcome> {
        let outcome = self.snapshot.reads.get(key);
        if outcome.is_none() {
            self.misses.borrow_mut().missing_keys.insert(key.to_owned());
        }
        outcome
    }

    fn look_up<T: Answer>(&self, request: &Request) -> Seen<Option<(&'s T, Option<Unknown>)>> {
        let key = request.key();
        let (held, partial) = match self.outcome(&key) {
            Some(Outcome::Known(held)) => (held, None),
            Some(Outcome::Partial(held, failure)) => {
                (held, Some(self.failed(request, failure.clone())))
            }
            Some(Outcome::Absent) => return Ok(None),
            Some(Outcome::Unknown(failure)) => return Err(self.failed(request, failure.clone())),
            None => return Err(self.miss(key, request)),
        };
        let damaged =
            || Failure::new(FailureKind::Malformed, "the entry in the snapshot is damaged");
        let answer = held.get().ok_or_else(|| self.failed(request, damaged()))?;
        Ok(Some((answer, partial)))
    }

    fn miss(&self, key: String, request: &Request) -> Unknown {
        let endpoint = request.endpoint;
        let forwarded =
            endpoint.channel == Channel::Api(Product::Nomad) && endpoint.cost != Cost::Local;
        match forwarded.then(|| self.reason_not_to_forward()).flatten() {
            Some(failure) => self.failed(request, failure),
            None => {
                self.requests.borrow_mut().entry(key).or_insert_with(|| request.clone());
                self.failed(request, not_recorded())
            }
        }
    }

    /// On a client without a server, forwarded requests hang. So the agent's state is read first.
    fn reason_not_to_forward(&self) -> Option<Failure> {
        let agent = nomad::agent().request;
        if self.outcome(&agent.key()).is_none() {
            self.requests.borrow_mut().insert(agent.key(), agent);
            return Some(not_recorded());
        }
        self.is_cut_off().then(|| {
            Failure::new(
                FailureKind::Unreachable,
                "the Nomad agent that nclu talks to cannot reach its servers",
            )
            .remedy("set NOMAD_ADDR to the address of a server")
        })
    }

    fn not_found(&self, request: &Request) -> Unknown {
        let route = request.endpoint.path.split(['?', '{']).next().unwrap_or_default();
        let gap = gap(request, Failure::new(FailureKind::Failed, format!("{route} was not found")));
        let must_exist = request.endpoint.core && !request.endpoint.may_be_absent;
        self.unknown(Gap { weight: Weight::core_if(gap.is_core() && must_exist), ..gap })
    }

    fn failed(&self, request: &Request, failure: Failure) -> Unknown {
        let gap = gap(request, failure);
        match gap.product == Some(Product::Nomad) && self.is_consul_alone() {
            true => Unknown(Rc::new(gap)),
            false => self.unknown(gap),
        }
    }
}

fn gap(request: &Request, failure: Failure) -> Gap {
    let endpoint = request.endpoint;
    let is_core = match failure.kind {
        FailureKind::Skipped => false,
        // From a laptop, only the servers may answer.
        _ if request.agent.is_some() => false,
        _ if endpoint.core => true,
        // A request that just fails could hide anything.
        kind if kind.is_outage() => endpoint.is_cluster_state(),
        // A token without an extra permission is the operator's choice.
        FailureKind::Denied => endpoint.needs_only_core_grants(),
        _ => false,
    };
    let product = match endpoint.channel {
        Channel::Api(product) | Channel::Tls(product) => Some(product),
        _ => None,
    };
    Gap { what: endpoint.what.to_owned(), failure, weight: Weight::core_if(is_core), product }
}

fn require_complete<T>((answer, partial): (T, Option<Unknown>)) -> Seen<T> {
    partial.map_or(Ok(answer), Err)
}

pub fn not_recorded() -> Failure {
    Failure::new(FailureKind::NotRecorded, "the snapshot does not contain this data")
        .remedy("save a new snapshot with `nclu snapshot`")
}
