use super::proxy_fault::not_started;
use crate::model::mesh::{FailedStart, Login, LoginProblem, Member};
use crate::model::placement::Placement;
use crate::parse::error::{Error, ErrorKind, Part};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Complaint;

pub const RULE: Rule = Rule {
    id: "identity-login-broken",
    title: "A workload identity cannot log in to Consul or Vault",
    fault: "From Nomad 1.7, a client exchanges the identity of each service and task for a token \
        before it starts them. If this login fails, the allocation fails. In Consul, the auth \
        method may not exist, may expect another audience or algorithm, or may be unable to fetch \
        Nomad's keys. It is also possible that no binding rule matches, or that the bound role \
        does not exist. `nomad setup consul` creates the role only for the default namespace. An \
        auth method with a MaxTokenTTL gives tokens that expire while proxies still use them.",
    not_a_fault: "A failed login that has succeeded since. An auth method whose type is not jwt. A \
        missing role, if another binding rule applies.",
    fix: "Run `nomad setup consul` or `nomad setup vault`, or create the missing rule or role. \
        Remove MaxTokenTTL.",
    check: |cluster| {
        let checks =
            [check_consul, check_expiry, check_vault].map(|check| for_each::group(cluster, check));
        Ok(all_seen(checks)?.concat())
    },
};

fn check_consul(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    if group.job.proposed {
        return Ok(for_each::of(Login::all_of(cluster, group), |login| {
            predict_failure(cluster, &login)
        })?
        .into_iter()
        .next());
    }
    let logins = Login::all_of(cluster, group);
    if logins.is_empty() {
        return Ok(None);
    }
    let failures = FailedStart::all(cluster, group, ErrorKind::ConsulLoginFailed)?;
    let Some(first) = failures.first() else { return Ok(None) };
    let error = first.event.message.error();
    let is_named = |login: &&Login| {
        let part = if login.is_service { Part::Service } else { Part::Task };
        error.parts(part).any(|name| name == login.name)
    };
    let login = logins.iter().find(is_named).unwrap_or(&logins[0]);
    let client = cluster.node(&first.alloc.node_id).and_then(|node| cluster.client_agent(node));
    let method = login.method_name(client.ok().and_then(|agent| agent.config.consul()));
    let fault = not_started(cluster, group, &failures, login_fault(login, "cannot"));
    // Go's error includes the URL when a request got no response.
    if error.status().is_none() && error.parts(Part::Url).next().is_some() {
        let agent = cluster.node(&first.alloc.node_id).ok().and_then(|node| node.consul_name());
        let fault = fault
            .cause("the Nomad client's login request does not reach its Consul agent")
            .fix(
                Risk::RestartsClient,
                "start the Consul agent, or correct the address and TLS settings in the client's \
                 consul block",
            )
            .caused_by(agent.map(|name| State::ConsulAgentDown(name.into())));
        return Ok(Some(fault));
    }
    Ok(Some(match login.gap(cluster, method) {
        Ok(Some(gap)) => with_known_cause(fault, login, method, gap),
        _ => with_likely_cause(cluster, fault, method, error),
    }))
}

/// Predicts whether a login would fail. The client's config names the auth method, so the default
/// name is only a guess if no client can be read.
fn predict_failure(cluster: &Cluster, login: &Login) -> Seen<Option<Fault>> {
    let placement = Placement::of(cluster, login.group)?;
    let row = placement.iter().flat_map(|placement| &placement.rows).find(|row| row.room > 0);
    let client = row.and_then(|row| cluster.client_agent(cluster.node(&row.id).ok()?).ok());
    let method = login.method_name(client.and_then(|agent| agent.config.consul()));
    let severity = if client.is_some() { Severity::Error } else { Severity::Warning };
    let fault = Fault { severity, ..login_fault(login, "would fail to").likely() };
    Ok(login.gap(cluster, method)?.map(|gap| with_known_cause(fault, login, method, gap)))
}

fn noun(login: &Login) -> &'static str {
    if login.is_service { "service" } else { "task" }
}

fn login_fault(login: &Login, verb: &str) -> Fault {
    Fault::error(
        login.group,
        format!("{} \"{}\" of {} {verb} log in to Consul", noun(login), login.name, login.group),
    )
    .in_job_file(login.group.job, &login.path)
}

fn with_known_cause(fault: Fault, login: &Login, method: &str, gap: LoginProblem) -> Fault {
    let (source, kind) = (consul::auth_method(method), std::mem::discriminant(&gap));
    match gap {
        LoginProblem::AclsOff => fault
            .merge(kind, "jobs {names} cannot log in to Consul, because Consul's ACLs are off")
            .cause(
                "the job has a workload identity, but Consul refuses every login while ACLs are \
                 off",
            )
            .seen(consul::agent(), "ACLs are off")
            .fix_steps(
                Risk::MayInterrupt,
                [
                    "remove the identity from the job, or remove service_identity and \
                     task_identity from the servers' consul block",
                    "submit the job again",
                ],
            ),
        LoginProblem::NoMethod => fault
            .merge(
                (kind, method),
                format!(
                    "jobs {{names}} cannot log in to Consul, which has no auth method \"{method}\""
                ),
            )
            .cause(format!("Consul has no auth method \"{method}\""))
            .seen(source, "not found")
            .fix(
                Risk::Safe,
                format!(
                    "create the auth method, or correct the client's consul.{}_auth_method",
                    noun(login)
                ),
            )
            .command(["nomad", "setup", "consul"]),
        LoginProblem::Audience { offered, accepted } => fault
            .cause(format!(
                "the identity has the audience {}, which the auth method does not accept",
                list(offered)
            ))
            .seen(source, format!("BoundAudiences is {}", list(accepted)))
            .fix(
                Risk::RestartsTasks,
                format!("set aud to {} in the identity, and submit the job again", list(accepted)),
            ),
        LoginProblem::Algorithm(accepted) => fault
            .cause("Nomad signs identities with RS256, which the auth method does not accept")
            .seen(source, format!("JWTSupportedAlgs is {}", list(accepted)))
            .fix(Risk::Safe, "add RS256 to the auth method's JWTSupportedAlgs"),
        LoginProblem::NoRule => {
            let (kind, name, selector) = match login.is_service {
                true => ("service", "${value.nomad_service}", "\"nomad_service\" in value"),
                false => (
                    "role",
                    "nomad-${value.nomad_namespace}-tasks",
                    "\"nomad_service\" not in value",
                ),
            };
            let flags = [
                format!("-method={method}"),
                format!("-bind-type={kind}"),
                format!("-bind-name={name}"),
                format!("-selector={selector}"),
            ];
            fault
                .cause(format!(
                    "no binding rule of auth method \"{method}\" matches a {}. Consul refuses a \
                     login that binds nothing",
                    noun(login)
                ))
                .seen(consul::binding_rules(method), "no binding rule matches")
                .fix(Risk::Safe, "add the binding rule")
                .command(
                    ["consul", "acl", "binding-rule", "create"]
                        .map(String::from)
                        .into_iter()
                        .chain(flags),
                )
        }
        LoginProblem::NoRole(role) => fault
            .merge(
                (kind, &role),
                format!("jobs {{names}} cannot log in to Consul, which has no role \"{role}\""),
            )
            .cause(format!(
                "the binding rule names the role \"{role}\", which does not exist. Consul refuses \
                 a login that binds nothing"
            ))
            .seen(consul::role(&role), "not found")
            .fix(
                Risk::Safe,
                "create the role, with a policy that allows what these tasks need to read",
            )
            .command([
                "consul",
                "acl",
                "role",
                "create",
                &format!("-name={role}"),
                "-policy-name=POLICY",
            ]),
    }
}

fn with_likely_cause(cluster: &Cluster, fault: Fault, method: &str, error: &Error) -> Fault {
    let url = cluster.consul().and_then(|_| cluster.find(consul::auth_method(method)));
    let url = url.ok().flatten().map(|method| &method.config.jwks_url);
    let fault = match url.filter(|url| !url.is_empty()) {
        Some(url) if error.is(ErrorKind::JwksUnreachable) => fault
            .cause(format!("Consul's servers cannot fetch Nomad's public keys from {url}"))
            .fix(
                Risk::Safe,
                "set the auth method's JWKSURL to an address of Nomad that Consul's servers can \
                 reach",
            ),
        _ => fault
            .cause(format!("Consul's auth method \"{method}\" refuses the workload identity"))
            .fix(
                Risk::Safe,
                "check the auth method's settings, and check that one of its binding rules selects \
                 this workload",
            )
            .command(["consul", "acl", "binding-rule", "list", &format!("-method={method}")]),
    };
    fault.likely()
}

/// Reads the auth method only after a proxy has lost its token, because that needs acl:read.
fn check_expiry(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let logins = if group.job.proposed { Vec::new() } else { Login::all_of(cluster, group) };
    for member in Member::all_of(group) {
        let Some(login) = logins.iter().find(|login| login.is_service && login.name == member.name)
        else {
            continue;
        };
        let suspects = member.suspects(cluster)?;
        let Some(proxy) =
            suspects.iter().find(|proxy| proxy.complaint() == Some(Complaint::UnknownToken))
        else {
            continue;
        };
        let name = login.method_name(proxy.link().ok());
        let method = cluster.find(consul::auth_method(name))?;
        if let Some(ttl) = method
            .map(|method| &method.max_token_ttl)
            .filter(|ttl| !["", "0s"].contains(&ttl.as_str()))
        {
            let summary = format!("the Consul tokens of {group} expire after {ttl}");
            let fault = Fault::error(Subject::from(group).part("expiry"), summary)
                .merge(ttl, format!("the Consul tokens of jobs {{names}} expire after {ttl}"))
                .cause(
                    "the auth method limits the lifetime of its tokens, and Nomad logs in only \
                     once for each allocation",
                )
                .seen(consul::auth_method(name), format!("MaxTokenTTL is {ttl}"))
                .fix_steps(
                    Risk::RestartsTasks,
                    ["remove MaxTokenTTL from the auth method", "replace the allocations"],
                )
                .in_job_file(group.job, &login.path)
                .explains([State::TasksCannotRun(group.into())]);
            return Ok(Some(fault));
        }
    }
    Ok(None)
}

fn check_vault(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    if group.tasks.iter().all(|task| task.vault.is_none()) {
        return Ok(None);
    }
    let mut failures = FailedStart::all(cluster, group, ErrorKind::VaultLoginFailed)?;
    // Vault answers a wrong role or audience with 400. Any other error is about Vault itself.
    failures.retain(|failure| failure.event.message.error().status() == Some(400));
    let Some(task) = failures.first().and_then(|first| group.task(first.task)) else {
        return Ok(None);
    };
    let role = task.vault.as_ref().map(|vault| &vault.role).filter(|role| !role.is_empty());
    let role = role.map_or("the default role".into(), |role| format!("the role \"{role}\""));
    let Some(identity) =
        task.identities.iter().find(|identity| identity.name.starts_with("vault_"))
    else {
        return Ok(None);
    };
    let summary = format!("task \"{}\" of {group} gets no Vault token", task.name);
    let fault = Fault::error(Subject::from(group).part("vault"), summary)
        .cause(format!(
            "Vault refuses the task's identity, which asks for {role} with the audience {}",
            list(&identity.audience)
        ))
        .fix(
            Risk::Safe,
            "check that the role exists at the client's vault.jwt_auth_backend_path. Check that \
             the role's bound_audiences and bound_claims match the identity",
        )
        .in_job_file(group.job, format!("{}/Tasks/{}/Vault", group.path(), task.name))
        .likely();
    Ok(Some(not_started(cluster, group, &failures, fault)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;

    const METHOD: &str = "nomad-workloads";

    /// Edited to what `nomad setup consul` creates, with a task that logs in too.
    fn default_setup(config: serde_json::Value) -> Fixture {
        let rules = json!([
            {
                "Selector": "\"nomad_service\" in value",
                "BindType": "service",
                "BindName": "${value.nomad_service}",
            },
            {
                "Selector": "\"nomad_service\" not in value",
                "BindType": "role",
                "BindName": "nomad-${value.nomad_namespace}-tasks",
            },
        ]);
        guarded_mesh()
            .edit_group("dashboard", |group| {
                group["Tasks"][0]["Identities"] =
                    json!([{"Name": "consul_default", "Audience": ["consul.io"]}])
            })
            .answer(consul::auth_method(METHOD), json!({"Type": "jwt", "Config": config}))
            .answer(consul::binding_rules(METHOD), rules)
            .answer(consul::role("nomad-default-tasks"), json!({}))
            .linting("dashboard")
    }

    #[test]
    fn a_client_that_names_an_absent_auth_method() {
        settled("connect-proxy-start-3")
            .fires(&RULE, &["service \"dashboard\"", "no auth method \"workloads\""]);
    }

    #[test]
    fn a_request_that_never_arrives_is_not_blamed_on_the_method() {
        let message = "failed to derive Consul token for service dashboard: Post \
            \"http://localhost:8500/v1/acl/login\": connection refused";
        let event = json!({"Type": "Setup Failure", "DisplayMessage": message});
        guarded_mesh()
            .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                alloc["TaskStates"]["main"]["Events"] = json!([event])
            })
            .fires(&RULE, &["does not reach its Consul agent"]);
    }

    #[test]
    fn a_method_of_another_type_works() {
        guarded_mesh().silent(&RULE);
        guarded_mesh().linting("dashboard").silent(&RULE);
    }

    #[test]
    fn audience_and_algorithm_must_be_accepted() {
        default_setup(json!({"BoundAudiences": ["consul.io"], "JWTSupportedAlgs": ["RS256"]}))
            .silent(&RULE);
        default_setup(json!({"BoundAudiences": ["consul"]})).fires(&RULE, &["audience consul.io"]);
        default_setup(json!({"JWTSupportedAlgs": ["EdDSA"]})).fires(&RULE, &["RS256"]);
    }

    #[test]
    fn a_task_needs_a_rule_and_its_role() {
        let role = "nomad-default-tasks";
        default_setup(json!({}))
            .outcome(consul::role(role), Outcome::Absent)
            .fires(&RULE, &["task \"main\"", role]);
        default_setup(json!({}))
            .edit("consul /v1/acl/binding-rules", |rules| rules[1] = rules[0].clone())
            .fires(&RULE, &["-bind-type=role"]);
        default_setup(json!({})).deny(consul::role(role)).not_checked(&RULE);
    }

    #[test]
    fn an_unknown_token_has_expired_if_the_method_has_a_ttl() {
        let lost = settled("connect-proxy-start-1").logging(Some("unknown_token"));
        lost.silent(&RULE);
        lost.answer(consul::auth_method(METHOD), json!({"MaxTokenTTL": "1h0m0s"}))
            .fires(&RULE, &["expire after 1h0m0s"]);
    }

    #[test]
    fn a_task_whose_identity_vault_refuses() {
        let message = "Vault: failed to derive vault token: Code: 400. role not found";
        let event = json!({"Type": "Killing", "DisplayMessage": message});
        let with_vault = guarded_mesh().edit_group("dashboard", |group| {
            group["Tasks"][0]["Vault"] = json!({"Role": "billing"});
            group["Tasks"][0]["Identities"] =
                json!([{"Name": "vault_default", "Audience": ["vault.io"]}]);
        });
        with_vault.silent(&RULE);
        with_vault
            .edit_each("nomad /v1/allocations?namespace=*&stale", |alloc| {
                alloc["TaskStates"]["main"]["Events"] = json!([event])
            })
            .fires(&RULE, &["\"billing\"", "vault.io", "role not found"]);
    }
}
