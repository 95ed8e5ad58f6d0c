use super::pointing::{at_call, blocking, correcting, each_task, retry};
use crate::facts::JobKey;
use crate::model::query::Call;
use crate::parse::glob;
use crate::parse::policy::{VariableRule, variable_rules};
use crate::parse::template::Function;
use crate::rules::prelude::*;
use crate::snapshot::{Failure, FailureKind};
use crate::text::config_text;

pub const RULE: Rule = Rule {
    id: "template-variable-missing",
    title: "A template waits for a Nomad variable that it cannot get",
    fault: "`nomadVar` blocks while the variable does not exist, is in another namespace, or is \
        not readable. With ACLs, a task may read only `nomad/jobs`, `nomad/jobs/JOB`, \
        `nomad/jobs/JOB/GROUP` and `nomad/jobs/JOB/GROUP/TASK`, unless a policy is attached to the \
        job.",
    not_a_fault: "A variable guarded by `nomadVarExists`, and a branch that is not taken. Old \
        events of a task that has since started or been stopped.",
    fix: "Create or move the variable, correct its path, or attach a policy with `nomad acl policy \
        apply -job`.",
    check: |cluster| {
        each_task(cluster, |renderer| {
            for_each::of(&renderer.calls(|f| f == Function::NomadVar), check)
        })
    },
};

const MAX_POLICIES: usize = 3;

fn check(call: &Call) -> Seen<Option<Fault>> {
    if !call.is_needed() {
        return Ok(None);
    }
    let (cluster, path) = (call.renderer().cluster, &call.target.name);
    let (severity, summary) = blocking(call, &format!("Nomad variable \"{path}\""));
    let fault =
        at_call(severity, call, summary).explains([State::cannot_start(call.renderer().group)]);
    let folder = path.strip_prefix("nomad/").and_then(|rest| rest.split('/').next());
    if let Some(folder) = folder.filter(|folder| !["jobs", "job-templates"].contains(folder)) {
        let fault = correcting(fault, call, &format!("nomad/{folder}"), "nomad/jobs");
        return Ok(Some(
            fault
                .cause(
                    "under nomad/, variables can exist only in nomad/jobs and nomad/job-templates",
                )
                .fix(
                    Risk::RestartsTasks,
                    format!("in the path, change nomad/{folder} to nomad/jobs"),
                ),
        ));
    }
    let namespace = call.namespace()?;
    let exists = cluster.has_variable(path, &namespace);
    if matches!(exists, Ok(false)) {
        return absent(fault, call, &namespace).map(Some);
    }
    let group = call.renderer().group;
    let is_own = call.own_variable_paths().contains(path) && namespace == group.job_key().namespace;
    if call.stall.is_none() {
        if group.job.proposed && !is_own && !call.site.standalone && cluster.enforces_acls()? {
            let reason = format!(
                "\"{path}\" is outside the job's own paths, so the job needs an attached ACL policy"
            );
            let failure = Failure::new(FailureKind::Other, reason)
                .remedy("look for the policy with `nomad acl policy list`");
            return Err(cluster.mark_not_checked("whether a job may read a variable", failure));
        }
        return exists.map(|_| None);
    }
    let fault = fault.likely().note_while(call.has_just_stalled());
    Ok(if !is_own && cluster.enforces_acls()? {
        Some(forbidden(fault, call, exists.is_ok()))
    } else {
        exists.is_err().then(|| {
            create(fault.cause("nomadVar blocks until the variable exists"), call, &namespace)
        })
    })
}

fn absent(fault: Fault, call: &Call, namespace: &str) -> Seen<Fault> {
    let (variables, path) = (call.renderer().cluster.variables()?, &call.target.name);
    let fault =
        fault.seen(nomad::variables(), format!("namespace {namespace} has no variable \"{path}\""));
    if let Some(other) = variables.iter().find(|variable| variable.path == *path) {
        let cause = format!("the variable is in namespace {}, not {namespace}", other.namespace);
        return Ok(create(fault.cause(cause), call, namespace));
    }
    let neighbours = variables.iter().filter(|variable| variable.namespace == namespace);
    let cause = "nomadVar blocks until the variable exists";
    Ok(match nearest(path, neighbours.map(|variable| variable.path.as_str())) {
        // The template reads one of the task's own paths, so the variable's path is the misspelled
        // one.
        Some(near) if call.own_variable_paths().contains(path) => create(
            fault.cause(format!("{cause}. Nomad has the similar variable \"{near}\"")),
            call,
            namespace,
        ),
        Some(near) => correcting(fault, call, path, near)
            .cause(format!("{cause}. Nomad has the similar variable \"{near}\""))
            .fix(
                Risk::RestartsTasks,
                format!(
                    "change the path in the template to \"{near}\", or create the missing variable"
                ),
            ),
        None => create(fault.cause(cause), call, namespace),
    })
}

fn create(fault: Fault, call: &Call, namespace: &str) -> Fault {
    let arguments = [call.target.name.as_str(), "<KEY>=<VALUE>"];
    let put =
        Step::run(Risk::Safe, JobKey::new(namespace, "").command(&["var", "put"], &arguments))
            .blank("<KEY>", "an item that the template reads. Add a pair for each further item")
            .blank("<VALUE>", "the item's value");
    fault
        .fix(Risk::Safe, "create the variable at the path that the template reads")
        .step(put)
        .steps(retry(call))
}

fn forbidden(fault: Fault, call: &Call, exists: bool) -> Fault {
    let [_, own, ..] = call.own_variable_paths();
    let (job, path) = (own.trim_start_matches("nomad/jobs/"), &call.target.name);
    let namespace = call.renderer().group.job_key().namespace;
    const FILE: &str = "nclu-policy.hcl";
    let read = json!({"variables": {format!("path {path}"): {"capabilities": ["read"]}}});
    let of_variable = call.target.namespace.as_deref().unwrap_or(&namespace);
    let rules = config_text::hcl(&json!({format!("namespace {of_variable}"): read}));
    // Applying a policy replaces the policy of that name, so each path gets a name of its own.
    let name = format!("{namespace}-{job}-reads-{path}");
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let apply = ["nomad", "acl", "policy", "apply", "-namespace", &namespace, "-job", job];
    let opening = if exists { "the variable exists." } else { "the variable may exist." };
    let policies = attached_policies(call);
    let allows_it = |rule: &VariableRule| {
        glob::matches(&rule.namespace, of_variable)
            && glob::matches(&rule.path, path)
            && rule.access.iter().any(|access| access == "read")
    };
    let reason = match policies.is_empty() {
        true => format!(
            "without an ACL policy, a task may read only {}",
            list(call.own_variable_paths())
        ),
        false => policies.iter().map(describe).collect::<Vec<_>>().join(", and "),
    };
    if policies.iter().flat_map(|(_, rules)| rules).any(allows_it) {
        return fault
            .cause_not_found(format!("the template waits, although {reason}"), ["a missing policy"])
            .fix(Risk::Safe, "if the policy has just changed, make the task try again")
            .steps(retry(call));
    }
    fault
        .cause(format!("{opening} But {reason}"))
        .fix(
            Risk::Safe,
            format!(
                "attach a policy to the job that allows reading path \"{path}\", or move the \
                 variable to {own}"
            ),
        )
        .step(Step::edit(Edit::write(FILE, &rules)))
        .step(Step::run(Risk::MayInterrupt, apply.into_iter().chain([name.as_str(), FILE])))
        .steps(retry(call))
}

/// The name and the rules of each policy of the job, as far as the token may read them.
fn attached_policies<'a>(call: &Call<'a>) -> Vec<(&'a str, Vec<VariableRule>)> {
    let (cluster, job) = (call.renderer().cluster, JobKey::origin(call.renderer().group.job));
    let all = cluster.without_gaps(|| cluster.get(nomad::job_policies())).into_iter().flatten();
    let attached = all.filter(|it| JobKey::new(&it.job.namespace, &it.job.id) == job);
    let with_rules = attached.take(MAX_POLICIES).filter_map(|stub| {
        let policy = cluster.without_gaps(|| cluster.get(nomad::policy(&stub.name)))?;
        Some((stub.name.as_str(), variable_rules(&policy.rules)?))
    });
    with_rules.collect()
}

fn describe((name, rules): &(&str, Vec<VariableRule>)) -> String {
    let grants = rules.iter().map(|VariableRule { namespace, path, access }| {
        let access = if access.is_empty() { "no capabilities".into() } else { list(access) };
        format!("{access} for path \"{path}\" in namespace \"{namespace}\"")
    });
    let grants = if rules.is_empty() { "no access to variables".into() } else { list(grants) };
    format!("the job's policy \"{name}\" gives {grants}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    fn blocked() -> Fixture {
        Fixture::recorded("template-blocked-3")
    }

    #[test]
    fn a_pending_task_names_its_variable_until_that_exists() {
        blocked().fires(&RULE, &["nomad/jobs/mailler", "nomad var put nomad/jobs/mailer"]);
        Fixture::recorded("template-blocked-4").silent(&RULE);
    }

    #[test]
    fn the_variable_may_be_in_another_namespace() {
        let elsewhere = json!([{"Namespace": "mail", "Path": "nomad/jobs/mailer"}]);
        blocked().answer(nomad::variables(), elsewhere).fires(&RULE, &["in namespace mail"]);
    }

    #[test]
    fn under_acls_a_shared_path_needs_a_policy() {
        let shared = blocked()
            .with_template("mailer", r#"{{ nomadVar "shared/smtp" }}"#)
            .with_event("mailer", "Missing: nomad.var.block(shared/smtp@default.global)")
            .answer(nomad::variables(), json!([{"Namespace": "default", "Path": "shared/smtp"}]));
        shared.silent(&RULE);
        let guarded = shared.answer(nomad::token(), json!({"Type": "management"}));
        guarded.fires(&RULE, &["nomad/jobs/mailer/app/main", "-job mailer"]);
    }

    #[test]
    fn the_policy_of_a_proposed_job_is_not_checked() {
        let draft = blocked()
            .proposing_template(r#"{{ nomadVar "shared/smtp" }}"#)
            .answer(nomad::variables(), json!([{"Namespace": "default", "Path": "shared/smtp"}]));
        draft.silent(&RULE);
        draft.answer(nomad::token(), json!({"Type": "management"})).not_checked(&RULE);
    }

    #[test]
    fn a_list_that_acls_may_have_shortened_proves_nothing() {
        Fixture::recorded("template-blocked-4")
            .answer(nomad::variables(), json!([]))
            .answer(nomad::token(), json!({"Type": "client"}))
            .not_checked(&RULE);
    }

    #[test]
    fn a_path_that_cannot_exist_needs_no_cluster() {
        let draft = blocked().proposing_template(r#"{{ nomadVar "nomad/job/draft" }}"#);
        let location = draft.deny(nomad::variables()).fires(&RULE, &[]).job_location.unwrap();
        assert_eq!(location.replacement.as_deref(), Some("nomad/jobs/draft"));
    }

    /// Edited in the second case: the policy has the right namespace.
    #[test]
    fn the_policy_of_the_job_is_quoted() {
        let cause = |fixture: Fixture| fixture.ask(|cluster| RULE.run(cluster)).remove(0).cause;
        let misspelled = || Fixture::recorded("sweep-dbea9639");
        assert!(cause(misspelled()).ends_with(r#"read for path "shared/*" in namespace "defalt""#));
        let right = misspelled().edit("nomad /v1/acl/policy/", |policy| {
            policy["Rules"] = policy["Rules"].as_str().unwrap().replace("defalt", "default").into()
        });
        assert!(cause(right).starts_with("not found"));
    }
}
