//! Failing Consul and Nomad checks, with their latest output.

use std::fmt;

use super::{DeployedService, Listing};
use crate::facts::{Cluster, Seen};
use crate::parse::error::{Error, ErrorKind, Message, Part};
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Alloc, CheckResult};

pub struct FailedCheck {
    pub name: String,
    pub status: String,
    /// Whether the check belongs to the node, and so counts for each of its services.
    pub is_of_node: bool,
    /// Whether the check's own agent has no output for it, as before the check's first run.
    pub has_no_result: bool,
    /// Empty if the output is not known.
    output: Message,
    /// The output as evidence.
    quoted: String,
    /// The endpoint that reports the failure.
    pub source: String,
}

impl FailedCheck {
    /// The failing checks of an instance and of its node. This may connect to the node, so call it
    /// only for a sample.
    pub fn of_instance(cluster: &Cluster, instance: &Instance) -> Vec<Self> {
        // The catalog has no output for a check that has been critical since it was registered.
        let has_no_output = instance.checks.iter().any(|check| check.output.is_empty());
        let on_agent = (has_no_output && !instance.is_on_dead_agent()).then(|| {
            let agent = cluster.consul().ok()?.url_of(&instance.node).ok()?;
            cluster.get(consul::agent_checks().at(agent.as_deref())).ok()
        });
        let failed = instance.checks.iter().map(|check| {
            let fresher = on_agent.flatten().and_then(|checks| checks.get(&check.id));
            let fresher =
                fresher.filter(|local| local.node == check.node && local.status == check.status);
            let (latest, source) = match fresher {
                Some(local) => (local, consul::agent_checks().to_string()),
                None => (check, Listing::Consul(instance).source()),
            };
            Self {
                name: check.name.clone(),
                status: check.status.clone(),
                is_of_node: check.service_id.is_empty() && !check.node.is_empty(),
                has_no_result: fresher.is_some_and(|local| local.output.is_empty()),
                output: latest.output.clone(),
                quoted: latest.quote(),
                source,
            }
        });
        failed.collect()
    }

    /// The status with which the application refuses the request itself.
    pub fn rejection(&self) -> Option<u16> {
        self.http_status().filter(|status| (400..429).contains(status))
    }

    fn of_result(alloc: &Alloc, result: &CheckResult) -> Self {
        let output = match result.status_code {
            0 => result.output.clone(),
            code => format!("HTTP status {code} {}", result.output).trim_end().into(),
        };
        let source = nomad::alloc_checks(&alloc.id, "").to_string();
        let quoted = alloc.quote(&output, "checks");
        Self {
            name: result.check.clone(),
            status: "failing".into(),
            is_of_node: false,
            has_no_result: false,
            output,
            quoted,
            source,
        }
    }

    /// Whether the check got an HTTP response, which shows that the address is right.
    pub fn got_answer(&self) -> bool {
        self.output.is(ErrorKind::HttpAnswer)
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    pub fn http_status(&self) -> Option<u16> {
        self.got_answer().then(|| self.output.error().status())?
    }

    pub fn has_expired(&self) -> bool {
        self.output.is(ErrorKind::TtlExpired)
    }

    /// Whether anything came back from the task, if only a TLS alert or another protocol.
    pub fn reached_task(&self) -> bool {
        use ErrorKind::*;
        let of_tls = [BadCertificate, ClientCertificateDemanded, ServerNameRejected, NotTls];
        let of_protocol = [HttpAnswer, HttpsToPlain, NotHttp, GrpcUnimplemented, GrpcNotFound];
        self.error().is_any(&of_tls)
            || self.error().is_any(&of_protocol)
            || self.redirect().is_some()
    }

    /// The URL that failed, if it is not the check's own. Go's error names the last URL that it
    /// asked for, and Nomad always puts a port in a check's URL.
    pub fn redirect(&self) -> Option<&str> {
        let url = self.error().parts(Part::Url).next().filter(|_| !self.got_answer())?;
        let port = url.split('/').nth(2)?.rsplit_once(':').filter(|(_, it)| !it.contains(']'));
        port.is_none().then_some(url)
    }

    pub fn error(&self) -> &Error {
        self.output.error()
    }

    pub fn was_refused(&self) -> bool {
        self.output.is(ErrorKind::ConnectionRefused)
    }
}

impl fmt::Display for FailedCheck {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "check \"{}\" is {}", self.name, self.status)?;
        if self.output.is_empty() { Ok(()) } else { write!(f, ": {}", self.quoted) }
    }
}

impl DeployedService<'_> {
    /// Nomad keeps its check results on the clients, so each allocation costs one request.
    pub const CHECKS_SAMPLED: usize = 5;

    /// Whether one of the service's own allocations passes its checks in Consul.
    pub fn has_passing_alloc(&self) -> bool {
        self.listed().any(|(_, it)| it.instance().is_some_and(|it| it.is_passing()))
    }

    /// The failing checks of the first allocation, if every allocation has a failing check.
    pub fn failing_everywhere(&self, cluster: &Cluster) -> Seen<Vec<FailedCheck>> {
        let mut instances = self.listed().filter_map(|(_, listing)| listing.instance()).peekable();
        if let Some(&first) = instances.peek() {
            let all_fail = instances.all(|instance| !instance.is_passing());
            return Ok(if all_fail {
                FailedCheck::of_instance(cluster, first)
            } else {
                Vec::new()
            });
        }
        let mut first = None;
        for (alloc, _) in self.listed().take(Self::CHECKS_SAMPLED) {
            match self.failing_in_nomad(cluster, alloc)? {
                none if none.is_empty() => return Ok(none),
                failed => first.get_or_insert(failed),
            };
        }
        Ok(first.unwrap_or_default())
    }

    /// The failing checks of one allocation.
    pub fn failing_in(
        &self,
        cluster: &Cluster,
        alloc: &Alloc,
        listing: Listing,
    ) -> Seen<Vec<FailedCheck>> {
        match listing {
            Listing::Consul(instance) => Ok(FailedCheck::of_instance(cluster, instance)),
            Listing::Nomad(_) => self.failing_in_nomad(cluster, alloc),
        }
    }

    fn failing_in_nomad(&self, cluster: &Cluster, alloc: &Alloc) -> Seen<Vec<FailedCheck>> {
        if self.service.checks.is_empty() {
            return Ok(Vec::new());
        }
        let results = cluster.get(nomad::alloc_checks(&alloc.id, &alloc.namespace))?.values();
        let own =
            results.filter(|result| [&self.name, &self.service.name].contains(&&result.service));
        let failed = own.filter(|result| result.status == "failure");
        Ok(failed.map(|result| FailedCheck::of_result(alloc, result)).collect())
    }
}
