use super::plugin_refusal::refused_features;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "docker-feature-disabled",
    title: "A Docker task needs a disabled feature",
    fault: "The task is placed and fails at once. The task mounts a host path or a Docker volume, \
        is privileged, adds a capability, or sets a runtime or a namespace mode such as \
        `pid_mode`. The Docker plugin does not allow that, and the scheduler does not check it.",
    not_a_fault: "Paths inside the allocation directory, and `volume_mount`. Namespace modes \
        before Nomad 2.0.4, 1.11.8 and 1.10.14.",
    fix: "Use a host volume, or allow the feature in the plugin's config and restart the client.",
    check: |cluster| for_each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let tasks = group.tasks.iter().filter(|task| task.driver == "docker");
    for_each::of(tasks, |task| refused_features(cluster, group, task))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::failing_to_start;
    use crate::rules::testing::Fixture;
    use serde_json::{Value, json};

    /// Edited: the task runs under Docker with this configuration, and the driver refuses it.
    fn in_docker(config: Value, refusal: &str) -> Fixture {
        failing_to_start("Driver Failure", refusal).edit_group("ledger-sync", |group| {
            (group["Tasks"][0]["Driver"], group["Tasks"][0]["Config"]) =
                ("docker".into(), config.clone());
        })
    }

    #[test]
    fn names_the_setting_that_is_off() {
        let refusal = "Failed to create container: volumes are not enabled; cannot mount host \
            paths";
        in_docker(json!({"volumes": ["/srv:/srv"]}), refusal)
            .fires(&RULE, &["node-1", "set volumes.enabled to true"]);
    }

    /// Edited: the job is proposed, and the node has Docker and this version of Nomad.
    fn proposed(config: Value, version: &str) -> Fixture {
        let task = json!({"Name": "main", "Driver": "docker", "Config": config});
        let job = json!({
            "ID": "exporter", "Namespace": "default", "Type": "service", "Datacenters": ["*"],
            "NodePool": "default", "TaskGroups": [{"Name": "app", "Count": 1, "Tasks": [task]}],
        });
        Fixture::recorded("dev-agents-1").proposing(job).edit("nomad /v1/node/", |node| {
            node["Drivers"]["docker"] = json!({"Detected": true, "Healthy": true});
            node["Attributes"]["nomad.version"] = version.into();
        })
    }

    fn with_plugin(fixture: Fixture, key: &str, value: Value) -> Fixture {
        fixture.edit("nomad /v1/agent/self", |agent| {
            agent["Settings"]["values"][format!("plugin.docker.config.{key}")] = value.clone();
        })
    }

    #[test]
    fn a_host_namespace_must_be_allowed_from_2_0_4() {
        let exporter = |version| proposed(json!({"pid_mode": "host"}), version);
        exporter("2.0.4").fires(&RULE, &["pid_mode", "[\"host\"] to allowed_modes.pid"]);
        exporter("1.11.8+ent").fires(&RULE, &["pid_mode"]);
        exporter("2.0.3").silent(&RULE);
        with_plugin(exporter("2.0.4"), "allowed_modes.pid", json!(["host"])).silent(&RULE);
        let privileged = |node: &mut Value| {
            node["Attributes"]["driver.docker.privileged.enabled"] = "true".into();
        };
        exporter("2.0.4").edit("nomad /v1/node/", privileged).silent(&RULE);
    }

    #[test]
    fn a_refused_mode_is_named_from_its_event() {
        let refusal = "Failed to create container: cannot apply \"uts_mode\" configuration";
        in_docker(json!({"uts_mode": "host"}), refusal)
            .edit("nomad /v1/node/", |node| node["Attributes"]["nomad.version"] = "2.0.5".into())
            .fires(&RULE, &["[\"host\"] to allowed_modes.uts"]);
    }

    #[test]
    fn a_mount_block_needs_volumes_unless_it_stays_in_the_allocation() {
        let mount = |kind: &str, source: &str| {
            proposed(json!({"mount": [{"type": kind, "source": source}]}), "1.11.3")
        };
        mount("bind", "/proc").fires(&RULE, &["/proc", "set volumes.enabled to true"]);
        mount("volume", "cache").fires(&RULE, &["cache"]);
        mount("bind", "local/conf").silent(&RULE);
        mount("tmpfs", "").silent(&RULE);
    }

    #[test]
    fn a_capability_must_be_in_the_plugins_list() {
        let adding = |name: &str| proposed(json!({"cap_add": [name]}), "1.11.3");
        let steps = adding("CAP_NET_ADMIN").fires(&RULE, &["allow_caps"]).fix.steps;
        assert!(steps[0].edit.as_ref().unwrap().text.contains("\"sys_chroot\", \"net_admin\"]"));
        adding("CHOWN").silent(&RULE);
        with_plugin(adding("net_admin"), "allow_caps", json!(["ALL"])).silent(&RULE);
    }

    #[test]
    fn another_driver_error_is_not_blamed_on_a_volume() {
        in_docker(json!({"volumes": ["local/a:/a"]}), "Failed to pull image").silent(&RULE);
    }
}
