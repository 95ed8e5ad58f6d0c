use super::proxy_fault::{self, citing, client_of, replacing};
use super::{each_member, job_of};
use crate::model::mesh::{FailedStart, Member, Proxy, Symptom, TokenGap, TokenSource};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Complaint;
use crate::syntax::version::at_least;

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
    let mut failures = FailedStart::all(cluster, member.group(), &["failed to derive SI token"])?;
    failures.retain(|failure| member.proxy_task().is_none_or(|task| task.name == failure.task));
    if failures.is_empty() {
        return proxy_fault::first(cluster, member, check_proxy);
    }
    let fault = Fault::error(member, format!("the Nomad servers cannot create a Consul token for {member}"))
        .cause("without a workload identity, a server creates each proxy's token with its own consul.token, and Consul refuses that")
        .fix(Risk::Safe, "give the servers a consul.token whose policy has acl = \"write\", and restart them")
        .in_job(member.group().job, member.path(""))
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
            tokenless(proxy, "seems to get no Consul token")
                .cause(format!("its Nomad client, which cannot be reached from here, probably has no consul.token. {GATE}"))
                .fix(Risk::RestartsTasks, advice)
                .run(["nclu", "connect", "--namespace", &job.namespace, &job.id])
                .likely()
        }
        TokenGap::StartedWithout => replacing(
            tokenless(proxy, "was started without a Consul token"),
            proxy,
        )
        .cause(
            "the client has a consul.token now, but a proxy is given its token only when it starts",
        )
        .fix(Risk::RestartsTasks, "replace the allocation"),
    };
    Ok(Some(citing(fault, proxy.bugs(Symptom::NoToken))))
}

const GATE: &str = "Nomad gives proxies a token only if the client has one of its own";

fn tokenless(proxy: &Proxy, predicate: &str) -> Fault {
    let denies =
        proxy.cluster.peek(consul::agent()).filter(|agent| agent.debug_config.denies_by_default());
    let no_file = proxy.has_token_file().filter(|exists| !exists);
    proxy_fault::new(proxy, predicate)
        .with(denies, |fault, _| fault.seen(consul::agent(), "ACLs are on, and deny by default"))
        .with(no_file, |fault, _| {
            fault.seen(format!("files of {}", proxy.task_name()), "secrets/ holds no si_token")
        })
}

fn client_has_none(proxy: &Proxy) -> Fault {
    let fault = tokenless(proxy, "gets no Consul token")
        .cause(format!("{GATE}, and the consul block of {} has none. The Consul agent's default token lets Nomad register services, which hides this", proxy.node.name))
        .fix(Risk::RestartsTasks, format!("set consul.token in the Nomad client's config on {} to a token with this policy (no management token is needed), restart the client, and replace the allocation", proxy.node.name))
        .run(["consul", "acl", "policy", "create", "-name=nomad-client", "-rules", CLIENT_RULES])
        .run(["consul", "acl", "token", "create", "-policy-name=nomad-client"]);
    replacing(fault, proxy)
}

fn no_identity(proxy: &Proxy) -> Fault {
    let blank = proxy.link().ok().filter(|link| link.token.is_empty());
    let also = blank
        .map_or("", |_| ". Give the client a consul.token too: without one it hands over nothing");
    tokenless(proxy, "gets no Consul token: its service has no identity")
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
        .run(["nomad", "setup", "consul"])
}

fn refused(proxy: &Proxy, source: TokenSource) -> Fault {
    let name = &proxy.member.name;
    let fault = proxy_fault::new(proxy, "has a token that Consul refuses");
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
                .caused_by([State::TaskHindered(proxy.member.group().into())]);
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
