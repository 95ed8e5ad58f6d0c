use super::pointing::{at_call, each_task, retry, stalled, subject};
use crate::model::login::{Client, Login, Permission};
use crate::model::query::{Call, Renderer, TokenSource};
use crate::parse::error::ErrorKind;
use crate::parse::template::{Backend, Function};
use crate::rules::identity::{consul_steps, nomad_steps};
use crate::rules::prelude::*;
use crate::rules::registry::acl_steps::SECRET_ID;

pub const RULE: Rule = Rule {
    id: "template-token-missing",
    title: "A template has no Consul token with read permission",
    fault: "Up to Nomad 1.9, templates fall back to the client's Consul token. From 1.10, a task \
        without a Consul workload identity sends no token. From 2.0.4, it sends an invalid token. \
        With ACLs, the template then never gets its keys, and its ranges are empty. A token \
        without the needed permission has the same effect. With acl:read in Consul, nclu compares \
        each query with the policies that the task's identity gets.",
    not_a_fault: "Consul without ACLs. A task whose templates work with the Consul agent's default \
        token, the anonymous token, or `use_client_consul_token`.",
    fix: "Set `consul.task_identity` on the servers (`nomad setup consul` prepares Consul), add a \
        `consul {}` block to the task, and submit the job again.",
    check: |cluster| each_task(cluster, check),
};

fn check(renderer: Renderer) -> Seen<Option<Fault>> {
    let calls = renderer.calls(|function| function.backend() == Backend::Consul);
    let Some(first) = calls.first().filter(|_| !renderer.is_standalone()) else { return Ok(None) };
    if !renderer.consul()?.agent()?.debug_config.acls_enabled {
        return Ok(None);
    }
    if let Ok(Some(fault)) = renderer.cluster.optionally(|| denied_by_policy(renderer, &calls)) {
        return Ok(Some(fault));
    }
    if renderer.group.job.proposed {
        return check_proposed(first);
    }
    let check_call =
        |call: &Call| if call.stall.is_some() { refused(call) } else { empty_without_token(call) };
    Ok(for_each::of(&calls, check_call)?.into_iter().next())
}

/// Reports a query that the policies of the task's identity do not allow.
fn denied_by_policy(renderer: Renderer, calls: &[Call]) -> Seen<Option<Fault>> {
    let Renderer { cluster, group, task } = renderer;
    let is_stalled = calls.iter().any(|call| call.stall.is_some());
    let login = Login::task_to_consul(cluster, group, task)?;
    let Some(binding) = login.and_then(|it| it.binding(cluster, is_stalled)) else {
        return Ok(None);
    };
    for call in calls.iter().filter(|call| call.stall.is_some() || !call.query.conditional) {
        if call.consul()?.is_none_or(|consul| !consul.dc.is_empty()) {
            continue;
        }
        let missing = binding.missing(cluster, Permission::for_query(call))?;
        let Some(first) = missing.first() else { continue };
        let severity = if call.stall.is_some() { Severity::Error } else { Severity::Warning };
        let summary = format!("the Consul token of {renderer} does not have {first}");
        let (rules, needed) = (consul_steps::rules(&missing), list(&missing));
        let (policy, add) = match binding.policies.first() {
            Some(name) => (format!("policy \"{name}\""), consul_steps::add_to_policy(name, &rules)),
            None => ("a new policy of the task's role".to_owned(), Vec::new()),
        };
        let remove = missing.iter().find(|it| it.is_denied).map(|denied| {
            let name = &denied.name;
            format!("remove the rule that denies \"{name}\" from the task's policies")
        });
        let fix = match &remove {
            Some(remove) => format!("{remove}, because deny wins. Then give {policy} {needed}"),
            None => format!("give {policy} {needed}"),
        };
        let add = if add.is_empty() { vec![Step::by_hand(Risk::MayInterrupt, &fix)] } else { add };
        let mut fault = at_call(severity, call, summary)
            .cause(format!(
                "auth method \"{}\" gives the task {binding}. These do not allow {}",
                binding.method,
                list(&missing)
            ))
            .seen(consul::binding_rules(&binding.method), format!("the task gets {binding}"))
            .fix(Risk::Safe, fix)
            .steps(remove.map(|text| Step::by_hand(Risk::MayInterrupt, text)))
            .steps(add)
            .steps(refresh(call))
            .explains(
                call.query.function.finds_instances().then(|| State::TasksCannotRun(group.into())),
            )
            // A denied query for a list only renders nothing.
            .explains(call.query.function.reads_key().then(|| State::cannot_start(group)))
            .permanent();
        fault.subjects[0] = subject(renderer);
        return Ok(Some(fault));
    }
    Ok(None)
}

/// A denied query for a list succeeds with an empty result, and a new policy does not wake it.
fn refresh(call: &Call) -> Vec<Step> {
    let Renderer { cluster, group, .. } = call.renderer();
    match call.stall {
        None if !call.query.function.reads_key() => nomad_steps::replace_all(cluster, group),
        _ => retry(call),
    }
}

/// Reports a request that keeps failing although Consul has the data.
fn refused(call: &Call) -> Seen<Option<Fault>> {
    let (renderer, Some(stall), Some(consul)) = (call.renderer(), call.stall, call.consul()?)
    else {
        return Ok(None);
    };
    let is_key = call.query.function == Function::Key;
    if !stall.is_refusal()
        && (stall.is_fatal() || (is_key && !consul.has_key(&call.target.name)?))
    {
        return Ok(None);
    }
    let source = renderer.token_source(Some(stall.alloc))?;
    let summary = format!("Consul refuses the query {} from {renderer}", call.query);
    let fault = stalled(renderer)(Fault::error(subject(renderer), summary), stall);
    let fault = fault.note_while(call.has_just_stalled()).seen(consul::agent(), "ACLs are enabled");
    let fault = fault.caused_by([State::TokenUnusable(renderer.group.into())]);
    let fault = match stall.is_refusal() {
        true => fault,
        false => fault.likely().caused_by([State::ConsulUnusable(stall.alloc.node_id.clone())]),
    };
    Ok(Some(advise(fault, call, source)))
}

/// Reports a range that renders nothing, in a task that gets no token.
fn empty_without_token(call: &Call) -> Seen<Option<Fault>> {
    let renderer = call.renderer();
    let trace = call.query.function.finds_instances().then(|| call.trace()).transpose()?;
    let file = trace.flatten().map(|trace| call.missing_from_file(&trace)).transpose()?;
    let Some(file) = file.flatten() else { return Ok(None) };
    let source = renderer.token_source(Some(file.alloc))?;
    let fault = Fault::error(
        subject(renderer),
        format!("the templates of {renderer} have no Consul token"),
    )
    .likely()
    .note_while(call.is_settling())
    .also([Subject::node(&file.alloc.node_name)])
    .seen(consul::agent(), format!("ACLs deny by default, and {} renders nothing", call.query))
    .explains([State::TasksCannotRun(renderer.group.into())]);
    Ok(source.is_none().then(|| advise(fault, call, source)))
}

/// Before the job runs, nclu cannot know what a request without a token may read.
fn check_proposed(call: &Call) -> Seen<Option<Fault>> {
    let renderer = call.renderer();
    let denies = renderer.consul()?.agent()?.debug_config.denies_by_default();
    let source = renderer.token_source(None)?;
    let severity = match source {
        TokenSource::Invalid => Severity::Warning,
        TokenSource::Fallback if denies => Severity::Note,
        _ => return Ok(None),
    };
    let summary = format!("the templates of {renderer} would have no Consul token");
    let fault = at_call(severity, call, summary).likely().seen(consul::agent(), "ACLs are enabled");
    Ok(Some(advise(fault, call, source)))
}

fn advise(fault: Fault, call: &Call, source: TokenSource) -> Fault {
    let token = source.describe();
    if source.is_none() {
        let Renderer { cluster, group, task } = call.renderer();
        let has_block = task.consul.is_some() || group.consul.is_some();
        let why = match has_block {
            true => ", because a consul block needs consul.task_identity on the servers",
            false => "",
        };
        let block = if has_block { "" } else { " add a consul block to the task," };
        let client = cluster.without_gaps(|| Client::of(cluster, group));
        let identity = Edit::add(nomad_steps::identity(Some("consul_default"), &["consul.io"]));
        return fault
            .cause(format!(
                "the task has no Consul identity{why}. Since Nomad 1.10, templates do not get the \
                 client's token. They use {token}"
            ))
            .fix(
                Risk::Safe,
                format!(
                    "give the task an identity named consul_default, with the audience consul.io \
                     and a ttl. Or set consul.task_identity on the Nomad servers,{block} and run \
                     the job again. If Consul has no auth method for Nomad, `nomad setup consul` \
                     creates one"
                ),
            )
            .steps(
                client.into_iter().flat_map(|it| nomad_steps::prepare_consul(cluster, it, false)),
            )
            .edit_job(group.job, &format!("{}/Tasks/{}", group.path(), task.name), identity);
    }
    if call.stall.is_some_and(|stall| stall.event.message.is(ErrorKind::UnknownToken)) {
        let cause = format!("the template uses {token}. Consul does not know that token");
        return replace_token(fault.cause(cause), call, source);
    }
    let needed = Permission::for_query(call);
    let grant =
        if needed.is_empty() { "the permission for this query".into() } else { list(&needed) };
    let rules = needed.into_iter().map(Permission::widened).collect::<Vec<_>>();
    let fault = fault
        .cause(format!("the template uses {token}. That token does not have {grant}"))
        .fix(Risk::MayInterrupt, format!("give this token {grant}"));
    match rules.is_empty() {
        true => fault.steps(retry(call)),
        false => fault
            .steps(consul_steps::add_to_policy_of(token, &consul_steps::rules(&rules)))
            .steps(retry(call)),
    }
}

fn replace_token(fault: Fault, call: &Call, source: TokenSource) -> Fault {
    let Renderer { cluster, group, .. } = call.renderer();
    let alloc = call.stall.map(|stall| stall.alloc);
    let fault = match alloc.filter(|_| source == TokenSource::Client) {
        None => fault.fix(Risk::Safe, "replace the allocation, so that the task logs in again"),
        Some(alloc) => {
            let node = (alloc.node_id.as_str(), alloc.node_name.as_str());
            let set = |agent: &AgentSteps| {
                let edit = agent.set("consul.token", SECRET_ID);
                vec![edit.blank_if_used(SECRET_ID, "the SecretID of a token that Consul has")]
            };
            fault
                .fix(Risk::Safe, "replace the client's consul.token, and then the allocation")
                .steps(nomad_steps::on_clients(cluster, [node], set))
        }
    };
    fault.steps(nomad_steps::replace(group, alloc.filter(|it| it.is_live()))).steps(retry(call))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::connect::testing::MeshEdits;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;

    #[test]
    fn a_key_that_exists_and_never_arrives_is_refused() {
        let waiting = Fixture::recorded("template-token-missing-1");
        assert!(waiting.fires(&RULE, &["app/colour", "no Consul identity"]).is_problem());
        waiting
            .outcome(consul::keys(""), Outcome::Absent)
            .outcome(consul::key("app/colour", ""), Outcome::Absent)
            .silent(&RULE);
    }

    #[test]
    fn with_an_identity_the_cause_is_its_policy() {
        let identities = json!([{"Name": "consul_default"}]);
        Fixture::recorded("template-token-missing-1")
            .edit_group("app", |group| group["Tasks"][0]["Identities"] = identities.clone())
            .fires(&RULE, &["workload identity", "key:read on \"app/colour\""]);
    }

    #[test]
    fn an_empty_range_is_an_effect_unless_a_default_token_can_read() {
        let findings = Fixture::recorded("template-token-missing-2").findings();
        let finding = findings.iter().find(|finding| finding.rule == RULE.id).unwrap();
        assert_eq!(finding.effects[0].rule, "template-range-empty");
        Fixture::recorded("template-token-missing-3").silent(&RULE);
    }

    #[test]
    fn templates_on_older_clients_use_the_client_token() {
        Fixture::recorded("template-acl-filtered-1").silent(&RULE);
    }

    #[test]
    fn a_proposed_job_gets_a_warning_only_where_no_fallback_is_left() {
        let draft =
            Fixture::recorded("template-token-missing-3").proposing_template("{{ services }}");
        assert_eq!(draft.fires(&RULE, &[]).severity, Severity::Note);
        let newer = draft.edit("nomad /v1/agent/self", |agent| {
            agent["config"]["Version"]["Version"] = "2.0.4".into();
        });
        assert_eq!(newer.fires(&RULE, &["placeholder"]).severity, Severity::Warning);
    }

    /// Edited: another event follows the template's event.
    #[test]
    fn a_template_still_waits_after_the_healthy_deadline() {
        let followed_by = |kind: &str| {
            Fixture::recorded("template-token-missing-1").edit_task("app", |task| {
                task["Events"].as_array_mut().unwrap().push(json!({"Type": kind}))
            })
        };
        assert!(followed_by("Alloc Unhealthy").fires(&RULE, &["app/colour"]).is_problem());
        followed_by("Driver").silent(&RULE);
    }

    #[test]
    fn a_key_outside_the_policies_of_the_identity_names_the_policy() {
        let fault = Fixture::recorded("identity-access-2").fires(
            &RULE,
            &["payroll", "policy-nomad-tasks", r#"key "bank/pin" { policy = "read""#],
        );
        assert!(fault.is_problem() && fault.is_permanent);
    }

    /// Edited: the policy loses its rule for nodes.
    #[test]
    fn a_service_query_also_needs_the_nodes() {
        let healthy = Fixture::recorded("identity-access-1");
        assert!(healthy.faults(&RULE).is_empty());
        healthy
            .edit("consul /v1/acl/policy/", |policy| {
                drop(policy["rules"].as_array_mut().unwrap().pop())
            })
            .fires(&RULE, &["proxy", "node:read"]);
    }

    /// Edited: the job file has a consul block and no identity, and the servers' config changes.
    #[test]
    fn a_consul_block_brings_an_identity_only_with_task_identity_on_the_servers() {
        let draft = Fixture::recorded("identity-access-1")
            .edit_group("proxy", |group| group["Tasks"][0]["Identities"] = json!([]))
            .linting_template("proxy", r#"{{ key "shop/colour" }}"#);
        draft.silent(&RULE);
        draft
            .clone()
            .link("TaskIdentity", json!(null))
            .fires(&RULE, &["a consul block needs consul.task_identity"]);
        draft
            .edit("nomad /v1/agent/self", |agent| {
                agent["config"]["Server"]["Enabled"] = json!(false)
            })
            .not_checked(&RULE);
    }
}
