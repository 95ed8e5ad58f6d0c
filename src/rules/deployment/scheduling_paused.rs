use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "scheduling-paused",
    title: "An emergency scheduler setting is still on, and stops scheduling",
    fault: "While the evaluation broker is paused, Nomad places and replaces nothing. While job \
        registration is rejected, only a management token can submit, scale or dispatch a job.",
    not_a_fault: "Evaluations that are pending because they wait for a delay to end.",
    fix: "Turn the setting off with `nomad operator scheduler set-config`.",
    check,
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let config = &cluster.get(nomad::scheduler())?.scheduler_config;
    let fault = |severity, field: &str, flag: &str, summary: &str| {
        Fault::new(severity, Subject::cluster(Product::Nomad).part(flag), summary)
            .cause(format!(
                "an operator set -{flag}. The setting persists across restarts and leader \
                 elections"
            ))
            .seen(nomad::scheduler(), format!("{field} is true"))
            .fix(Risk::Safe, "turn the setting off when the incident is over")
            .command(["nomad", "operator", "scheduler", "set-config", &format!("-{flag}=false")])
    };
    let paused = config.pause_eval_broker.then(|| {
        fault(
            Severity::Error,
            "PauseEvalBroker",
            "pause-eval-broker",
            "the scheduler is paused: nothing is placed or replaced",
        )
        .explains([State::SchedulingPaused(Product::Nomad)])
    });
    let rejecting = config.reject_job_registration.then(|| {
        fault(
            Severity::Warning,
            "RejectJobRegistration",
            "reject-job-registration",
            "Nomad refuses to register, scale or dispatch jobs",
        )
    });
    Ok(paused.into_iter().chain(rejecting).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn with(switch: &str) -> Fixture {
        Fixture::recorded("workloads-1").edit("nomad /v1/operator/scheduler", |live| {
            live["SchedulerConfig"][switch] = true.into()
        })
    }

    #[test]
    fn each_switch_has_its_own_command() {
        with("PauseEvalBroker").fires(&RULE, &["-pause-eval-broker=false"]);
        with("RejectJobRegistration").fires(&RULE, &["-reject-job-registration=false"]);
    }

    #[test]
    fn another_setting_is_no_pause() {
        with("MemoryOversubscriptionEnabled").silent(&RULE);
    }
}
