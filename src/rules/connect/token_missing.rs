use super::proxy_fault::{self, citing, client_of, replacing};
use super::{each_member, job_of};
use crate::model::mesh::{FailedStart, Member, Proxy, Symptom, TokenGap, TokenSource};
use crate::parse::error::ErrorKind;
use crate::parse::version::at_least;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Complaint;

pub const RULE: Rule = Rule {
    id: "connect-token-missing",
    title: "A sidecar or gateway has no Consul token that works",
    fault: "Under default deny, Consul gives a proxy its configuration only for a token with \
        service:write on its service. Nomad writes one to secrets/si_token only if the client's own \
        consul.token is set, and from 1.10 only if the service has a workload identity too (from 2.0.4, \
        the client's token stands in). Without it the task runs, the deployment succeeds, and the proxy \
        never listens. CONSUL_HTTP_TOKEN in the job's env does not reach it.",
    not_a_fault: "ACLs off, or default allow. A sidecar that listens, whatever token it uses. For a \
        gateway or a job file there is no check to go by, so the finding is a warning.",
    fix: "Set consul.token on the client to a token with agent:read, node:write and service:write. From \
        1.10, also set consul.service_identity on the servers and submit the job again. No management \
        token is needed.",
    check: |cluster| each_member(cluster, check),
};

const CLIENT_RULES: &str = r#"agent_prefix "" { policy = "read" } node_prefix "" { policy = "write" } service_prefix "" { policy = "write" }"#;

fn check(cluster: &Cluster, member: &Member) -> Seen<Option<Fault>> {
    let mut failures = FailedStart::all(cluster, member.group(), ErrorKind::ProxyTokenFailed)?;
    failures.retain(|failure| member.proxy_task().is_none_or(|task| task.name == failure.task));
    if failures.is_empty() {
        return proxy_fault::first(cluster, member, check_proxy);
    }
    let fault = Fault::error(member, format!("the Nomad servers cannot create a Consul token for {member}"))
        .cause("without a workload identity, a server creates each proxy's token with its own consul.token, and Consul refuses that")
        .fix(Risk::MayInterrupt, "give the servers a consul.token whose policy has acl = \"write\", and restart them")
        .in_job_file(member.group().job, member.path(""))
        .likely();
    Ok(Some(proxy_fault::not_started(cluster, member.group(), &failures, fault)))
}

fn check_proxy(proxy: &Proxy) -> Seen<Option<Fault>> {
    let Some(gap) = proxy.token_gap()? else { return Ok(None) };
    let fault = match gap {
        TokenGap::Refused(source) => return Ok(Some(refused(proxy, source))),
        TokenGap::NoIdentity => no_identity(proxy),
        TokenGap::ClientHasNone => {
            client_has_none(proxy).seen(client_of(proxy), "consul.token is empty")
        }
        TokenGap::ClientPresumablyHasNone => {
            let advice = format!(
                "run this on {} to confirm it. If consul.token is empty there, set it to a token with agent:read, node:write and service:write, restart the client, and replace the allocation",
                proxy.node.name
            );
            let job = proxy.member.group().job_key();
            tokenless(proxy, gap, "seems to get no Consul token")
                .cause(format!("its Nomad client, which cannot be reached from here, probably has no consul.token. {GATE}"))
                .fix(Risk::RestartsTasks, advice)
                .command(["nclu", "connect", "--namespace", &job.namespace, &job.id])
                .likely()
        }
        TokenGap::StartedWithout => replacing(
            tokenless(proxy, gap, "was started without a Consul token"),
            proxy,
        )
        .cause(
            "the client has a consul.token now, but a proxy is given its token only when it starts",
        )
        .fix(Risk::RestartsTasks, "replace the allocation"),
    };
    let client = (proxy.nomad_version(), proxy.link().map(|link| link.token.is_empty()).ok());
    let fault = fault.same_cause((gap == TokenGap::NoIdentity).then_some(client));
    Ok(Some(citing(fault, proxy.bugs(Symptom::NoToken))))
}

const GATE: &str = "Nomad gives proxies a token only if the client has one of its own";

fn tokenless(proxy: &Proxy, gap: TokenGap, predicate: &str) -> Fault {
    // A refusal in the log says the same, and more.
    let denies =
        (!proxy.has_reached_consul()).then(|| proxy.cluster.get(consul::agent()).ok()).flatten();
    let no_file = proxy.has_token_file().filter(|exists| !exists);
    proxy_fault::new(proxy, gap, predicate)
        .with(denies, |fault, _| fault.seen(consul::agent(), "ACLs are on, and deny by default"))
        .with(no_file, |fault, _| {
            fault.seen(format!("files of {}", proxy.task_name()), "secrets/ holds no si_token")
        })
}

fn client_has_none(proxy: &Proxy) -> Fault {
    let fault = tokenless(proxy, TokenGap::ClientHasNone, "gets no Consul token")
        .cause(format!("{GATE}, and the consul block of {} has none. The Consul agent's default token lets Nomad register services, which hides this", proxy.node.name))
        .fix(Risk::RestartsTasks, format!("set consul.token in the Nomad client's config on {} to a token with this policy (no management token is needed), restart the client, and replace the allocation", proxy.node.name))
        .command(["consul", "acl", "policy", "create", "-name=nomad-client", "-rules", CLIENT_RULES])
        .command(["consul", "acl", "token", "create", "-policy-name=nomad-client"]);
    replacing(fault, proxy)
}

fn no_identity(proxy: &Proxy) -> Fault {
    let blank = proxy.link().ok().filter(|link| link.token.is_empty());
    let also = blank
        .map_or("", |_| ". Give the client a consul.token too: without one it hands over nothing");
    tokenless(proxy, TokenGap::NoIdentity, "gets no Consul token: its service has no identity")
        .cause(format!(
            "since 1.10 a proxy's token comes only from a workload identity, and {} runs Nomad {}. The servers add one when a job is submitted, if they have consul.service_identity",
            proxy.node.name,
            proxy.nomad_version()
        ))
        .seen(job_of(&proxy.member), format!("service \"{}\" has no Identity", proxy.member.name))
        .with(blank, |fault, _| fault.seen(client_of(proxy), "consul.token is empty"))
        .fix(
            Risk::RestartsTasks,
            format!("let workloads log in to Consul, set `consul {{ service_identity {{ aud = [\"consul.io\"] }} }}` on the servers, restart them, and submit the job again{also}"),
        )
        .command(["nomad", "setup", "consul"])
}

fn refused(proxy: &Proxy, source: TokenSource) -> Fault {
    let name = &proxy.member.name;
    let fault = proxy_fault::new(proxy, (), "has a token that Consul refuses");
    let (cause, fix) = match source {
        _ if proxy.complaint() == Some(Complaint::UnknownToken) => {
            let expiry = if at_least(proxy.nomad_version(), [1, 7, 0]) {
                "; if the auth method has a MaxTokenTTL, remove that first"
            } else {
                ""
            };
            let fault = fault
                .cause("the token has expired or was deleted, and Nomad makes no new one while the allocation runs")
                .fix(Risk::RestartsTasks, format!("replace the allocation{expiry}"));
            return citing(replacing(fault, proxy), proxy.bugs(Symptom::UnknownToken))
                .caused_by([State::TasksCannotRun(proxy.member.group().into())]);
        }
        TokenSource::Identity => (
            "its login",
            "bind the identity to its service (a binding rule of type service), and replace the allocation",
        ),
        TokenSource::Client => (
            "the client's consul.token",
            "give the service a workload identity, and submit the job again",
        ),
        TokenSource::Minted => {
            ("the servers", "replace the allocation, so that it gets a new token")
        }
    };
    let fault = fault
        .cause(format!("the token from {cause} lacks service:write on \"{name}\""))
        .fix(Risk::RestartsTasks, fix);
    replacing(fault, proxy).likely()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::finding::Confidence;

    #[test]
    fn a_client_without_a_token_gives_its_sidecars_none() {
        let fault = settled("connect-token-missing-1")
            .fires(&RULE, &["worker-1", "consul.token is empty", "no si_token"]);
        assert_eq!((fault.severity, fault.confidence), (Severity::Error, Confidence::Proven));
        settled("connect-token-missing-3").silent(&RULE);
    }

    #[test]
    fn with_only_the_servers_in_reach_it_is_likely_and_says_what_to_run_on_the_node() {
        let fault = settled("connect-token-missing-2")
            .fires(&RULE, &["run this on worker-1", "nclu connect"]);
        assert_eq!(fault.confidence, Confidence::Likely);
    }

    #[test]
    fn from_1_10_the_service_needs_an_identity_until_the_clients_token_stands_in() {
        let denied = settled("connect-token-missing-1-11-1");
        denied.fires(&RULE, &["has no Identity", "service_identity"]);
        denied
            .attribute("nomad.version", "2.0.4")
            .fires(&RULE, &["the client's consul.token lacks service:write"]);
    }

    #[test]
    fn a_sidecar_that_listens_without_a_token_is_no_fault() {
        guarded_mesh().link("Token", "").silent(&RULE);
    }

    #[test]
    fn a_sidecar_that_has_its_token_and_fails_for_another_reason_is_not_this_fault() {
        settled("connect-proxy-start-1").silent(&RULE);
    }

    #[test]
    fn a_client_that_has_its_token_by_now_needs_only_a_new_allocation() {
        settled("connect-token-missing-1")
            .edit("nomad /v1/agent/self", |agent| {
                agent["config"]["Consul"]["Token"] = "********".into()
            })
            .fires(&RULE, &["started without", "nomad alloc stop"]);
    }

    #[test]
    fn a_release_with_a_known_bug_is_cited() {
        settled("connect-token-missing-1")
            .attribute("consul.version", "1.10.1")
            .fires(&RULE, &["GH-10824", "fixed in 1.10.2"]);
    }

    #[test]
    fn a_job_file_is_warned_unless_a_sidecar_like_it_works_on_the_node() {
        let fault = settled("connect-token-missing-1")
            .linting("dashboard")
            .fires(&RULE, &["consul.token is empty"]);
        assert_eq!(fault.severity, Severity::Warning);
        settled("connect-token-missing-3").linting("dashboard").silent(&RULE);
        guarded_mesh().link("Token", "").linting("dashboard").silent(&RULE);
    }

    #[test]
    fn only_a_server_knows_whether_a_job_file_would_get_an_identity() {
        let draft = settled("connect-token-missing-1-11-1").linting("dashboard");
        draft.not_checked(&RULE);
        let on_server = draft.edit("nomad /v1/agent/self", |agent| {
            agent["config"]["Server"]["Enabled"] = true.into()
        });
        on_server.fires(&RULE, &["has no identity"]);
        on_server.link("ServiceIdentity", json!({"Audience": ["consul.io"]})).silent(&RULE);
    }

    #[test]
    fn a_server_that_cannot_create_tokens_is_named() {
        let event = json!({"Type": "Killing", "DisplayMessage": "failed to derive SI token: 403"});
        settled("connect-token-missing-3")
            .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                alloc["TaskStates"]["connect-proxy-dashboard"] =
                    json!({"State": "dead", "Events": [event]});
            })
            .fires(&RULE, &["acl = \"write\""]);
    }
}
