use super::pointing::{at_call, blocking, correcting, each_task, retry};
use crate::model::query::Call;
use crate::parse::template::Function;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "template-key-missing",
    title: "A template waits for a Consul key that does not exist",
    fault: "`key` blocks until the key exists, so the task stays pending with a `Missing: \
        kv.block` event. A running task keeps running when the key is deleted, but cannot start \
        again.",
    not_a_fault: "`keyOrDefault`, a key guarded by `keyExists`, an empty value, and a branch that \
        is not taken. Old events of a task that has since started or been stopped.",
    fix: "Write the key, correct its path, or use `keyOrDefault`.",
    check: |cluster| {
        each_task(cluster, |renderer| for_each::of(&renderer.calls(|f| f == Function::Key), check))
    },
};

fn check(call: &Call) -> Seen<Option<Fault>> {
    if !call.is_needed() {
        return Ok(None);
    }
    let key = &call.target.name;
    let absent_from = || {
        Ok(match call.consul()? {
            Some(consul) if !consul.has_key(key)? => Some(consul),
            _ => None,
        })
    };
    let (severity, summary) = blocking(call, &format!("Consul key \"{key}\""));
    let fault = at_call(severity, call, summary);
    let consul = match absent_from() {
        Ok(Some(consul)) => consul,
        Ok(None) => return Ok(None),
        Err(_) if call.stall.is_some_and(|stall| !stall.is_fatal()) => {
            return Ok(Some(unconfirmed(fault, call)));
        }
        Err(error) => return Err(error),
    };
    let fault = fault
        .seen(consul::keys(consul.dc), format!("there is no key \"{key}\""))
        .explains([State::cannot_start(call.renderer().group)]);
    let keys = consul.keys().unwrap_or_default().iter().map(String::as_str);
    let datacenter = (!consul.dc.is_empty()).then(|| format!("-datacenter={}", consul.dc));
    let flags = datacenter.as_deref().into_iter().chain(key.starts_with('-').then_some("--"));
    let put = ["consul", "kv", "put"].into_iter().chain(flags).chain([key.as_str(), "<VALUE>"]);
    let put = Step::run(Risk::Safe, put);
    Ok(Some(match misspelled(key, keys) {
        Some(meant) => correcting(fault, call, key, meant)
            .cause(format!(
                "the key function blocks until the key exists. Consul has the similar key \
                 \"{meant}\""
            ))
            .fix(
                Risk::RestartsTasks,
                format!("change the key in the template to \"{meant}\", or write the missing key"),
            ),
        None => fault
            .cause("the key function blocks until the key exists")
            .fix(Risk::Safe, "write the key, or use keyOrDefault")
            .step(put.blank("<VALUE>", "the key's value"))
            .steps(retry(call)),
    }))
}

/// The event looks the same whether the key is absent or the request is refused.
fn unconfirmed(fault: Fault, call: &Call) -> Fault {
    fault
        .likely()
        .note_while(call.has_just_stalled())
        .cause_not_found(
            "the task waits for a key that nclu cannot look up",
            ["a template that does not parse"],
        )
        .fix(
            Risk::Safe,
            "check whether the key exists. If the key exists, give key:read to the template's \
             token",
        )
        .look(["consul", "kv", "get", "-keys", &call.target.name])
        .caused_by(call.stall.map(|stall| State::ConsulUnusable(stall.alloc.node_id.clone())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Confidence;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;

    #[test]
    fn a_pending_task_names_its_key_and_a_similar_key() {
        let blocked = Fixture::recorded("template-blocked-1");
        let fault = blocked.fires(&RULE, &["billing/database-url", "billing/database_url"]);
        assert_eq!((fault.severity, fault.explains.len()), (Severity::Error, 3));
    }

    #[test]
    fn defaults_guards_comments_and_stopped_jobs_are_fine() {
        Fixture::recorded("healthy-but-odd-consul-1").silent(&RULE);
    }

    #[test]
    fn the_event_names_a_computed_key() {
        Fixture::recorded("template-failing-4").fires(&RULE, &["no key \"app/node-1\""]);
    }

    #[test]
    fn a_key_deleted_under_a_running_task_is_a_warning() {
        let running = Fixture::recorded("template-blocked-4");
        running.silent(&RULE);
        let deleted = running
            .outcome(consul::keys(""), Outcome::Absent)
            .outcome(consul::key("billing/database_url", ""), Outcome::Absent);
        assert_eq!(deleted.fires(&RULE, &["cannot start again"]).severity, Severity::Warning);
    }

    #[test]
    fn a_denied_key_is_only_likely_and_only_while_the_task_waits() {
        let denied = |name| {
            let keys = ["billing/database-url", "billing/database_url", "billing/log_level"];
            let unlisted = Fixture::recorded(name).deny(consul::keys(""));
            keys.iter().fold(unlisted, |fixture, key| fixture.deny(consul::key(key, "")))
        };
        assert_eq!(denied("template-blocked-1").fires(&RULE, &[]).confidence, Confidence::Likely);
        denied("template-blocked-4").not_checked(&RULE);
    }

    #[test]
    fn a_proposed_job_is_compared_with_the_saved_keys() {
        let draft = |text| Fixture::recorded("template-blocked-4").proposing_template(text);
        draft(r#"{{ key "billing/loglevel" }}"#).fires(&RULE, &["would wait", "billing/log_level"]);
        draft(r#"{{ key "/billing/log_level" }}"#).silent(&RULE);
    }
}
