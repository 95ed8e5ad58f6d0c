//! The names in a task that Consul's DNS would answer.

use crate::facts::Cluster;
use crate::snapshot::nomad::Task;

const DEFAULT_DOMAIN: &str = "consul";

/// `[TAG.]SERVICE.service[.DATACENTER[.dc]].DOMAIN`, or the same with `virtual`. A name for SRV
/// records starts with `_SERVICE._TAG`, where the tag `tcp` stands for none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DnsName<'a> {
    pub text: &'a str,
    pub tag: Option<&'a str>,
    pub service: &'a str,
    pub is_virtual: bool,
    pub datacenter: Option<&'a str>,
    /// False for a `.consul` name, if Consul has another domain.
    pub is_served: bool,
}

impl<'a> DnsName<'a> {
    /// The names that have addresses.
    pub fn all_of(cluster: &Cluster, task: &'a Task) -> impl Iterator<Item = Self> + use<'a> {
        Self::with_srv_of(cluster, task).filter(|name| !name.text.starts_with('_'))
    }

    pub fn with_srv_of(cluster: &Cluster, task: &'a Task) -> impl Iterator<Item = Self> + use<'a> {
        let domains = dns_domains(cluster);
        let names = task.consul_names.iter().chain(task.other_dns_names.iter().flatten());
        names.filter_map(move |text| {
            let served = domains.iter().find_map(|domain| Self::parse(text, domain));
            served.or_else(|| Some(Self { is_served: false, ..Self::parse(text, DEFAULT_DOMAIN)? }))
        })
    }

    fn parse(text: &'a str, domain: &str) -> Option<Self> {
        let labels = text.strip_suffix(domain)?;
        let plain = labels.rsplit_once(".service.");
        let (front, place) = plain.or(labels.rsplit_once(".virtual."))?;
        let datacenter = match place.strip_suffix(".dc.").or(place.strip_suffix('.')) {
            None if place.is_empty() => None,
            // More labels name a namespace, a partition or a peer.
            datacenter => Some(datacenter.filter(|name| !name.contains('.'))?),
        };
        let (tag, service) = match front.strip_prefix('_') {
            Some(srv) => {
                srv.split_once("._").map(|(it, tag)| ((tag != "tcp").then_some(tag), it))?
            }
            None => front.rsplit_once('.').map_or((None, front), |(tag, it)| (Some(tag), it)),
        };
        Some(Self { text, tag, service, is_virtual: plain.is_none(), datacenter, is_served: true })
    }
}

/// The `domain` and `alt_domain` of the Consul agent that nclu talks to.
pub fn dns_domains(cluster: &Cluster) -> Vec<String> {
    let agent = cluster.consul_agent_if_read();
    let domain = agent.map(|agent| agent.debug_config.dns_domain.as_str());
    let domain = domain.filter(|domain| !domain.is_empty()).unwrap_or(DEFAULT_DOMAIN);
    let other = agent.and_then(|agent| agent.setting("alt_domain")?.as_str());
    let domains = [domain].into_iter().chain(other).map(|domain| domain.trim_matches('.'));
    domains.filter(|domain| !domain.is_empty()).map(str::to_ascii_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_split_in_its_own_domain_only() {
        let parts = |text, domain| {
            DnsName::parse(text, domain).map(|name| (name.tag, name.service, name.datacenter))
        };
        assert_eq!(parts("v2.db.service.consul", "consul"), Some((Some("v2"), "db", None)));
        assert_eq!(parts("db.service.eu.corp.net", "corp.net"), Some((None, "db", Some("eu"))));
        assert_eq!(parts("db.service.eu.dc.consul", "consul"), Some((None, "db", Some("eu"))));
        assert_eq!(parts("_db._tcp.service.consul", "consul"), Some((None, "db", None)));
        assert_eq!(parts("_db._v2.service.consul", "consul"), Some((Some("v2"), "db", None)));
        for other in ["db.service.myconsul", "db.service.team.ns.consul", "otel.service.name"] {
            assert_eq!(parts(other, "consul"), None, "{other}");
        }
    }
}
