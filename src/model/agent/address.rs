//! Where an agent on this host listens, when nclu has asked at another address of this host.

use super::signs::{port_asked_here, self_failure};
use crate::facts::{Cluster, Gaps};
use crate::model::config::{Local, all_local_agents};
use crate::snapshot::{FailureKind, Product};

/// Replaces the advice to start an agent that runs already, or to change a token that may be right.
pub fn point_to_local_agents(cluster: &Cluster, mut gaps: Gaps) -> Gaps {
    if cluster.consul_cannot_check_tokens() {
        gaps.retain(|gap| {
            if gap.product == Some(Product::Consul) && gap.failure.kind == FailureKind::Denied {
                gap.failure.reason =
                    "the Consul agent knows no server, so it cannot check any token".into();
                gap.failure.remedy = Some("set CONSUL_HTTP_ADDR to the address of a server".into());
            }
            true
        });
    }
    let is_refused = gaps.iter().any(|(gap, _)| gap.failure.refused);
    let locals = is_refused.then(|| cluster.without_gaps(|| all_local_agents(cluster))).flatten();
    for local in locals.into_iter().flatten() {
        let failed = cluster.without_gaps(|| Ok(self_failure(cluster, local.agent.product)));
        let refused = failed.flatten().filter(|it| it.failure().refused);
        let Some((refused, remedy)) = refused.zip(remedy(cluster, &local)) else { continue };
        gaps.retain(|gap| {
            if gap.failure.reason == refused.failure().reason {
                gap.failure.remedy = Some(remedy.clone());
            }
            true
        });
    }
    gaps
}

fn remedy(cluster: &Cluster, local: &Local) -> Option<String> {
    let process = local.agent.process.as_ref().filter(|it| !it.in_container)?;
    let port = port_asked_here(cluster, local).filter(|_| local.is_complete())?;
    let (product, connection) = (local.agent.product, &cluster.snapshot.connection);
    let asked = if product == Product::Nomad { &connection.nomad } else { &connection.consul };
    let variable = product.variables().address;
    let runs = format!("{product} runs on this host (process {})", process.pid);
    Some(match local.config.api_url() {
        Some(url) if url == *asked => format!("{runs}, but does not listen yet. Read its log"),
        // Another port of the agent may have no TLS.
        Some(_) if local.config.api_ports()[1..].contains(&port) => {
            format!("{runs}, and its files have this port. Read its log, and check the firewall")
        }
        Some(url) => format!("{runs}. Set {variable}={url}"),
        None => format!("{runs}, but its HTTP ports are off. Set {variable} to another agent"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::endpoints::consul;
    use crate::snapshot::{Failure, Outcome};

    /// Edited: the running Consul agent has this file too, and nclu's connection is refused.
    fn remedy_with(file: &str) -> String {
        let refused = Failure::new(FailureKind::Unreachable, "refused").remedy("start the agent");
        let refused = Outcome::Unknown(Failure { refused: true, no_answer: true, ..refused });
        let fixture = Fixture::recorded("consul-alone-1").with_file("/etc/consul.d/z.hcl", file);
        fixture.outcome(consul::agent(), refused).ask(|cluster| {
            cluster.get(consul::agent()).unwrap_err();
            let gaps = point_to_local_agents(cluster, cluster.gaps());
            let (gap, _) = gaps.iter().find(|(gap, _)| gap.failure.reason == "refused").unwrap();
            gap.failure.remedy.clone().unwrap()
        })
    }

    #[test]
    fn a_running_agent_is_named_with_the_address_in_its_files() {
        for (file, remedy) in [
            ("ports { http = 8599 }", "CONSUL_HTTP_ADDR=http://127.0.0.1:8599"),
            ("client_addr = \"10.0.0.5\"", "=http://10.0.0.5:8500"),
            ("ports { http = -1, https = 8501 }", "=https://127.0.0.1:8501"),
            ("ports { http = -1 }", "ports are off"),
            ("", "does not listen yet"),
        ] {
            assert!(remedy_with(file).contains(remedy), "{}", remedy_with(file));
        }
    }
}
