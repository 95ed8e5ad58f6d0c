use super::proxy_fault::{self, client_source, with_known_bugs};
use super::{each_member, job_source};
use crate::finding::nclu_words;
use crate::model::login::{Binding, Client, Permission};
use crate::model::mesh::{FailedStart, Member, Proxy, Role, Symptom, TokenProblem, TokenSource};
use crate::parse::error::ErrorKind;
use crate::parse::version::at_least;
use crate::rules::identity::{consul_steps, nomad_steps};
use crate::rules::prelude::*;
use crate::rules::registry::acl_steps::SECRET_ID;
use crate::snapshot::nomad::Complaint;

pub const RULE: Rule = Rule {
    id: "connect-token-missing",
    title: "A sidecar or gateway has no Consul token that works",
    fault: "When Consul denies by default, a proxy gets its configuration only with a token that \
        has service:write on its service. Nomad writes that token to secrets/si_token only if the \
        client's own consul.token is set. From Nomad 1.10, the service must also have a workload \
        identity. From 2.0.4, a service without an identity gets the client's token. Without a \
        token, the task runs and the deployment succeeds, but the proxy never listens. \
        CONSUL_HTTP_TOKEN in the job's env does not reach the proxy.",
    not_a_fault: "ACLs that are off, or that allow by default. A sidecar that listens, whatever \
        token it uses. A gateway or a job file has no health check that shows the failure, so the \
        finding is a warning.",
    fix: "Set consul.token on the client to a token with agent:read, node:write and service:write. \
        From Nomad 1.10, also set consul.service_identity on the servers and submit the job again. \
        No management token is needed.",
    check: |cluster| each_member(cluster, check),
};

const CLIENT_POLICY: &str = "nomad-client";

fn check(cluster: &Cluster, member: &Member) -> Seen<Option<Fault>> {
    let mut failures = FailedStart::all(cluster, member.group(), ErrorKind::ProxyTokenFailed)?;
    failures.retain(|failure| member.proxy_task().is_none_or(|task| task.name == failure.task));
    if failures.is_empty() {
        return proxy_fault::first(cluster, member, |proxy| {
            Ok(check_proxy(proxy)?.map(|fault| mark_if_refused(fault, proxy)))
        });
    }
    let summary = format!("the Nomad servers cannot create a Consul token for {member}");
    let fault = Fault::error(member, summary)
        .cause(
            "without a workload identity, a Nomad server uses its own consul.token to create each \
             proxy's token. Consul refuses the server's request",
        )
        .fix(Risk::Safe, "add acl = \"write\" to a policy of the servers' consul.token")
        .steps(consul_steps::add_to_policy_of("the servers' consul.token", "acl = \"write\""))
        .steps(nomad_steps::retry(cluster, member.group()))
        .in_job_file(member.group().job, member.path(""))
        .likely();
    Ok(Some(proxy_fault::not_started(cluster, member.group(), &failures, fault)))
}

/// A proxy keeps its token, so Consul refuses the proxy until someone acts.
fn mark_if_refused(fault: Fault, proxy: &Proxy) -> Fault {
    let refused = proxy.alloc.filter(|_| proxy.complaint() == Some(Complaint::Denied));
    proxy_fault::lasting(fault, proxy.cluster, refused)
}

fn check_proxy(proxy: &Proxy) -> Seen<Option<Fault>> {
    let Some(gap) = proxy.token_problem()? else { return Ok(None) };
    let fault = match gap {
        TokenProblem::Refused(source) => return Ok(Some(refused(proxy, source))),
        TokenProblem::NoIdentity => no_identity(proxy),
        TokenProblem::ClientHasNone => {
            client_has_no_token(proxy).seen(client_source(proxy), "consul.token is empty")
        }
        TokenProblem::ClientPresumablyHasNone => {
            let fix = format!(
                "to confirm the cause, run `nclu connect` on {}. If consul.token is empty, set it \
                 to a token with agent:read, node:write and service:write. Then restart the \
                 client, and replace the allocation",
                proxy.node.name
            );
            let job = proxy.member.group().job_key();
            let confirm = nclu_words("connect", &[("--namespace", &job.namespace)], Some(&job.id));
            let confirm = Step::look(confirm)
                .on(Place::node(&proxy.node.name))
                .to("continue only if this shows that the client has no consul.token");
            without_token(proxy, gap, "seems to get no Consul token")
                .cause(format!(
                    "the Nomad client probably has no consul.token, but nclu cannot reach the \
                     client from here. {NEEDS_CLIENT_TOKEN}"
                ))
                .fix(Risk::Safe, fix)
                .step(confirm)
                .steps(give_client_token(proxy))
                .steps(proxy_fault::replace(proxy))
                .likely()
        }
        TokenProblem::StartedWithout => without_token(
            proxy,
            gap,
            "was started without a Consul token",
        )
        .cause("the client has a consul.token now, but a proxy gets its token only when it starts")
        .fix(Risk::Safe, "replace the allocation")
        .steps(proxy_fault::replace(proxy)),
    };
    let client = (proxy.nomad_version(), proxy.link().map(|link| link.token.is_empty()).ok());
    let fault = fault.same_cause((gap == TokenProblem::NoIdentity).then_some(client));
    Ok(Some(with_known_bugs(fault, proxy.bugs(Symptom::NoToken))))
}

const NEEDS_CLIENT_TOKEN: &str = "Nomad gives proxies a token only if the client has its own token";

fn without_token(proxy: &Proxy, gap: TokenProblem, predicate: &str) -> Fault {
    // If the log shows that Consul refused the proxy, the ACL default adds nothing.
    let consul_agent =
        (!proxy.has_reached_consul()).then(|| proxy.cluster.get(consul::agent()).ok()).flatten();
    let no_file = proxy.has_token_file().filter(|exists| !exists);
    proxy_fault::new(proxy, gap, predicate)
        .with(consul_agent, |fault, _| {
            fault.seen(consul::agent(), "ACLs are on, and deny by default")
        })
        .with(no_file, |fault, _| {
            fault.seen(format!("files of {}", proxy.task_name()), "secrets/ has no si_token")
        })
}

fn client_has_no_token(proxy: &Proxy) -> Fault {
    let node = &proxy.node.name;
    without_token(proxy, TokenProblem::ClientHasNone, "gets no Consul token")
        .cause(format!(
            "{NEEDS_CLIENT_TOKEN}. The consul block of {node} has no token. The Consul agent's \
             default token still lets Nomad register services, which hides the problem"
        ))
        .fix(
            Risk::Safe,
            format!(
                "on {node}, set consul.token in the Nomad client's config to a token with \
                 agent:read, node:write and service:write. The client does not need a management \
                 token. Then restart the client, and replace the allocation"
            ),
        )
        .steps(give_client_token(proxy))
        .steps(proxy_fault::replace(proxy))
}

fn give_client_token(proxy: &Proxy) -> Vec<Step> {
    let (cluster, all) = (proxy.cluster, |kind| Permission::list(kind, ""));
    let written = ["node", "service"].map(|kind| Permission { access: "write", ..all(kind) });
    let mut needed = [&[all("agent")], &written[..]].concat();
    // Up to 1.9, templates will use this token in place of the Consul agent's default token.
    needed.extend((!at_least(proxy.nomad_version(), [1, 10, 0])).then(|| all("key")));

    let exists = consul_steps::has_policy(cluster, CLIENT_POLICY);
    let usual = Binding { policies: vec![CLIENT_POLICY.to_owned()], ..Binding::default() };
    let missing = exists.then(|| cluster.without_gaps(|| usual.missing(cluster, needed.clone())));
    let mut steps = match missing.map(Option::unwrap_or_default) {
        None => vec![consul_steps::create_policy(CLIENT_POLICY, &consul_steps::rules(&needed))],
        Some(missing) if missing.is_empty() => Vec::new(),
        Some(missing) => consul_steps::add_to_policy(CLIENT_POLICY, &consul_steps::rules(&missing)),
    };
    let policy = format!("-policy-name={CLIENT_POLICY}");
    steps.push(Step::run(Risk::Safe, ["consul", "acl", "token", "create", &policy]));
    steps.extend(proxy_fault::on_clients(proxy, |agent| {
        let edit = agent.set("consul.token", SECRET_ID);
        vec![edit.blank_if_used(SECRET_ID, "the SecretID of the new token")]
    }));
    steps
}

/// An identity in the job needs no restart of the servers. Nomad adds it to the running allocation
/// in place, and that makes no login.
fn give_identity(fault: Fault, proxy: &Proxy) -> Fault {
    let (cluster, member) = (proxy.cluster, &proxy.member);
    let client = cluster.without_gaps(|| Ok(Client::on(cluster, &proxy.node.id)));
    let identity = Edit::set(nomad_steps::identity(None, &["consul.io"]));
    fault
        .steps(client.into_iter().flat_map(|it| nomad_steps::prepare_consul(cluster, it, true)))
        .edit_job(member.group().job, &member.service.path(), identity)
        .steps(proxy_fault::replace(proxy))
}

const GIVE_IDENTITY: &str = "give the service an identity with the audience consul.io and a ttl, \
    in the job or with consul.service_identity on the servers. Then submit the job again, and \
    replace the allocation. If Consul has no auth method for Nomad, `nomad setup consul` \
    creates one";

fn no_identity(proxy: &Proxy) -> Fault {
    let empty_token = proxy.link().ok().filter(|link| link.token.is_empty());
    let token_advice = empty_token.map_or(
        "",
        |_| ". Also set consul.token on the client, or the client gives proxies no token",
    );
    let fault = without_token(
        proxy,
        TokenProblem::NoIdentity,
        "gets no Consul token: its service has no identity",
    )
    .cause(format!(
        "from Nomad 1.10, a proxy's token comes only from a workload identity, and {} runs \
             Nomad {}. The servers add an identity when a job is submitted, but only if they have \
             consul.service_identity",
        proxy.node.name,
        proxy.nomad_version()
    ))
    .seen(job_source(&proxy.member), format!("service \"{}\" has no Identity", proxy.member.name))
    .with(empty_token, |fault, _| fault.seen(client_source(proxy), "consul.token is empty"))
    .fix(Risk::Safe, format!("{GIVE_IDENTITY}{token_advice}"))
    .with(empty_token, |fault, _| fault.steps(give_client_token(proxy)));
    give_identity(fault, proxy)
}

/// What a service identity does not give a gateway.
fn gateway_needs(member: &Member) -> Vec<String> {
    match member.role {
        Role::MeshGateway => vec!["mesh:write".to_owned()],
        Role::Terminating => member.further_permissions().iter().map(ToString::to_string).collect(),
        _ => Vec::new(),
    }
}

fn refused(proxy: &Proxy, source: TokenSource) -> Fault {
    let name = &proxy.member.name;
    let fault = proxy_fault::new(proxy, (), "has a token that Consul refuses")
        .caused_by([State::TokenUnusable(proxy.member.group().into())]);
    let further = gateway_needs(&proxy.member);
    if proxy.complaint() == Some(Complaint::UnknownToken) {
        let expiry = match at_least(proxy.nomad_version(), [1, 7, 0]) {
            true => ". If the auth method has a MaxTokenTTL, remove that setting first",
            false => "",
        };
        let fault = fault
            .cause(
                "the token has expired or was deleted. Nomad does not create a new token while the \
                 allocation runs",
            )
            .fix(Risk::Safe, format!("replace the allocation{expiry}"))
            .steps(proxy_fault::replace(proxy));
        return with_known_bugs(fault, proxy.bugs(Symptom::UnknownToken));
    }
    let method = || Client::on(proxy.cluster, &proxy.node.id).consul_method(true);
    let lacking = |token: &str| format!("{token} does not have service:write on \"{name}\"");
    let fault = match source {
        TokenSource::Identity | TokenSource::FromServers if !further.is_empty() => {
            let needed = list(further);
            let fault = fault.likely().cause(format!(
                "the token has only the service identity \"{name}\". The gateway also needs \
                 {needed}"
            ));
            if source == TokenSource::FromServers {
                let fix = format!("give the gateway's token a role or a policy with {needed}");
                return fault.fix(Risk::MayInterrupt, fix);
            }
            let fix = format!(
                "add a binding rule that gives the gateway a role with {needed}, and replace the \
                 allocation"
            );
            let rules = match proxy.member.role {
                Role::MeshGateway => "mesh = \"write\"".to_owned(),
                _ => consul_steps::rules(&proxy.member.further_permissions()),
            };
            fault.fix(Risk::Safe, fix).steps(consul_steps::grant_service(method(), name, &rules))
        }
        TokenSource::Identity => fault
            .cause(lacking("the token from the workload identity's login"))
            .fix(Risk::Safe, "add a binding rule of type service, and replace the allocation")
            .step(consul_steps::bind_services(method())),
        TokenSource::Client => {
            let fault = fault.cause(lacking("the client's consul.token")).likely();
            return give_identity(fault.fix(Risk::Safe, GIVE_IDENTITY), proxy);
        }
        TokenSource::FromServers => fault
            .cause(lacking("the token that the servers created"))
            .fix(Risk::Safe, "replace the allocation, so that the proxy gets a new token"),
    };
    fault.steps(proxy_fault::replace(proxy)).likely()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::finding::Confidence;
    use crate::snapshot::Outcome;

    #[test]
    fn a_client_without_a_token_gives_its_sidecars_none() {
        let fault = settled("connect-token-missing-1")
            .fires(&RULE, &["worker-1", "consul.token is empty", "no si_token"]);
        assert_eq!((fault.severity, fault.confidence), (Severity::Error, Confidence::Proven));
        settled("connect-token-missing-3").silent(&RULE);
    }

    #[test]
    fn with_only_the_servers_in_reach_it_is_likely_and_says_what_to_run_on_the_node() {
        let fault =
            settled("connect-token-missing-2").fires(&RULE, &["run `nclu connect` on worker-1"]);
        assert_eq!(fault.confidence, Confidence::Likely);
    }

    #[test]
    fn from_1_10_the_service_needs_an_identity_and_from_2_0_4_gets_the_clients_token() {
        let denied = settled("connect-token-missing-1-11-1");
        denied.fires(&RULE, &["has no Identity", "service_identity"]);
        denied
            .attribute("nomad.version", "2.0.4")
            .fires(&RULE, &["the client's consul.token does not have service:write"]);
    }

    #[test]
    fn a_new_identity_has_a_ttl_and_needs_a_new_allocation() {
        let fix = settled("connect-token-missing-1-11-1").fires(&RULE, &[]).fix;
        assert!(fix.steps[0].edit.as_ref().unwrap().text.contains("ttl = \"1h\""));
        assert!(fix.commands.last().unwrap().starts_with("nomad alloc stop"));
    }

    /// Edited: Consul's auth methods change.
    #[test]
    fn an_auth_method_is_created_only_where_none_takes_a_jwt() {
        let sets_up = |kind: &str| {
            let fixture = settled("connect-token-missing-1-11-1")
                .outcome(consul::auth_method("nomad-workloads"), Outcome::Absent)
                .answer(consul::auth_methods(), json!([{"Name": "other"}]))
                .answer(consul::auth_method("other"), json!({"Type": kind}));
            fixture.fires(&RULE, &[]).fix.commands[0].starts_with("nomad setup consul")
        };
        assert_eq!(["jwt", "kubernetes"].map(sets_up), [false, true]);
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

    /// Edited: the sidecar that Consul refuses becomes a gateway of Nomad 1.6.
    #[test]
    fn a_gateway_needs_more_than_its_own_name() {
        let refused = settled("connect-token-missing-1");
        let needs = |gateway: serde_json::Value| {
            let fixture = refused.clone().service("dashboard", |service| {
                service["Connect"] = json!({"Gateway": gateway});
            });
            fixture.ask(|cluster| {
                let member = Member::in_scope(cluster).next().unwrap();
                gateway_needs(&member)
            })
        };
        let linked = json!({"Terminating": {"Services": [{"Name": "bank"}, {"Name": "*"}]}});
        assert_eq!(needs(linked), ["service:write on \"bank\""]);
        assert_eq!(needs(json!({"Mesh": {}})), ["mesh:write"]);
        assert_eq!(needs(json!({"Ingress": {}})), [""; 0]);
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
