//! A snapshot in format 1 must always stay readable. Data that it lacks is unknown, never absent.
//!
//! `docs/snapshots.md` says how to add a field.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::run::{items, nclu};

const SAMPLE: &str = "tests/frozen/snapshot-1.json";
const FIELDS: &str = "tests/frozen/snapshot-1-fields.txt";
const SAMPLE_RULES: [&str; 9] = [
    "address-views-differ",
    "check-address-mismatch",
    "config-file-not-loaded",
    "connect-token-missing",
    "csi-count-stale",
    "host-network-missing",
    "job-blocked",
    "service-no-passing-instances",
    "template-range-empty",
];

/// Fields that came after format 1, as `Struct.field`. Each is an `Option` whose `None` is unknown.
const ADDED: &[&str] = &[
    "AgentConfig.rpc_rate",
    "AgentConfig.verify_incoming_https",
    "AgentConfig.connect_enabled",
    "AgentConfig.disable_coordinates",
    "AgentConfig.peering_enabled",
    "AgentConfig.primary_datacenter",
    "AgentIdentity.partition",
    "AgentStats.raft",
    "Certificate.is_from_mesh_ca",
    "ConfigEntry.default_subset",
    "ConfigEntry.subsets",
    "ConsulBlock.partition",
    "EphemeralDisk.migrate",
    "EphemeralDisk.sticky",
    "Deployment.modify_time",
    "Driver.update_time",
    "Evaluation.deployment_id",
    "Evaluation.triggered_by",
    "GossipStats.encrypted",
    "GossipStats.event_time",
    "Identity.change_signal",
    "Job.stable",
    "JobStub.job_modify_index",
    "JobSummary.children",
    "Node.meta",
    "Identity.ttl",
    "JwtConfig.bound_issuer",
    "JwtConfig.claim_mappings",
    "JwtConfig.clock_skew_leeway",
    "JwtConfig.discovery_url",
    "JwtConfig.expiration_leeway",
    "JwtConfig.public_keys",
    "Member.port",
    "MemberTags.id",
    "MemberTags.use_tls",
    "MemberTags.datacenter",
    "MemberTags.nonvoter",
    "Migrate.min_healthy_time",
    "Namespace.capabilities",
    "Node.status_updated_at",
    "NodeEvent.subsystem",
    "NodeResources.max_dynamic_port",
    "NodeResources.min_dynamic_port",
    "NodeStub.drivers",
    "NodeStub.modify_index",
    "ReschedulePolicy.delay",
    "ReschedulePolicy.delay_function",
    "Resolution.resolver_failed",
    "Route.conditions",
    "Route.matches_all",
    "ServerConfig.oidc_issuer",
    "ServerHealth.last_term",
    "ServiceCheck.check_restart",
    "ServiceReference.service_subset",
    "ServiceReference.weight",
    "SidecarProxy.transparent_proxy",
    "Subset.filter",
    "AgentStats.runtime",
    "PluginTask.mount_dir",
    "PluginTask.stage_publish_base_dir",
    "ServiceCheck.tls_skip_verify",
    "Task.kill_timeout",
    "Task.node_attributes",
    "TaskGroup.max_client_disconnect",
    "TaskGroup.prevent_reschedule_on_lost",
    "TaskGroup.stop_after_client_disconnect",
    "Template.functions",
    "Task.artifacts",
    "Task.other_dns_names",
    "Task.restart_policy",
    "Task.traefik_connects_by_default",
    "Task.user",
    "Task.volume_mounts",
    "TaskGroup.disconnect",
    "TaskGroup.migrate",
    "Template.assigned_names",
    "Template.change_signal",
    "Template.env_flaws",
    "Template.is_env",
    "Template.once",
    "Template.perms",
    "TokenPlace.namespace",
    "TokenPlace.partition",
    "Update.min_healthy_time",
    "Update.progress_deadline",
    "Variable.create_time",
    "Variable.modify_time",
    "VaultBlock.allow_token_expiration",
    "VaultBlock.change_signal",
    "VaultBlock.namespace",
    "VaultLink.auth_path",
    "VaultLink.ca_file",
    "VaultLink.ca_path",
    "VaultLink.cert_file",
    "VaultLink.default_identity",
    "VaultLink.namespace",
    "VaultLink.role",
    "VaultLink.skip_verify",
    "VolumeRequest.access_mode",
    "VolumeRequest.attachment_mode",
    "VolumeRequest.sticky",
];

/// Fields that no snapshot lacks: their struct is new, or had another name in format 1.
const NEVER_MISSING: [&str; 2] = ["Namespace.name: ", "NamespaceCapabilities."];

fn sample() -> Value {
    serde_json::from_slice(&fs::read(SAMPLE).unwrap()).unwrap()
}

/// The rules of a report's findings and of their effects.
fn rules(report: &Value) -> BTreeSet<&str> {
    let findings = items(&report["findings"]);
    let effects = findings.iter().flat_map(|finding| items(&finding["effects"]));
    findings.iter().chain(effects).map(|fault| fault["rule"].as_str().unwrap()).collect()
}

#[test]
fn the_sample_still_shows_its_faults() {
    let ran = nclu(&["doctor", "--format=json", "--from", SAMPLE]).run();
    let report = ran.json();
    let lost = &BTreeSet::from(SAMPLE_RULES) - &rules(&report);
    assert!(ran.code == Some(1) && lost.is_empty(), "{:?}, without {lost:?}", ran.code);
    assert!(!report["not_checked"].to_string().contains("damaged"));
}

#[test]
fn a_request_that_a_snapshot_lacks_is_unknown() {
    let mut sample = sample();
    sample["reads"].as_object_mut().unwrap().retain(|key, _| !key.starts_with("nomad /v1/nodes"));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, sample.to_string()).unwrap();
    let report =
        nclu(&["doctor", "--format=json", "--from", file.path().to_str().unwrap()]).run().json();
    let is_listed = |gap: &Value| {
        gap["core"] == true && gap["reason"] == "the snapshot does not contain this data"
    };
    assert!(items(&report["not_checked"]).iter().any(is_listed));
    let whole = nclu(&["doctor", "--format=json", "--from", SAMPLE]).run().json();
    assert!(rules(&report).is_subset(&rules(&whole)), "{:?}", rules(&report));
}

/// Saving a snapshot again writes each answer as it was decoded.
#[test]
fn reading_the_sample_loses_no_value_and_makes_up_none() {
    fn compare(path: &str, saved: &Value, read: &Value) {
        match (saved, read) {
            (Value::Object(old), Value::Object(new)) => {
                for key in old.keys().chain(new.keys()).unique() {
                    compare(&format!("{path}.{key}"), &saved[key], &read[key]);
                }
            }
            (Value::Array(old), Value::Array(new)) => {
                assert_eq!(old.len(), new.len(), "{path}");
                old.iter().zip(new).for_each(|(old, new)| compare(path, old, new));
            }
            _ => assert_eq!(saved, read, "{path}"),
        }
    }
    compare(
        "",
        &sample()["reads"],
        &nclu(&["snapshot", "-", "--from", SAMPLE]).run().json()["reads"],
    );
}

/// No single recording has an instance of every struct, so the declarations are frozen too.
#[test]
fn no_field_is_removed_and_every_added_field_is_optional() {
    let mut fields = BTreeSet::new();
    declared("src/snapshot".as_ref(), &mut fields);
    // An interned text is saved as a string.
    fields = fields.iter().map(|field| field.replace("Interned", "String")).collect();
    let frozen: BTreeSet<_> =
        fs::read_to_string(FIELDS).unwrap().lines().map(String::from).collect();
    let gone = &frozen - &fields;
    assert!(gone.is_empty(), "older snapshots hold {gone:#?}, which would be dropped");
    let is_added =
        |field: &str| ADDED.iter().any(|added| field.starts_with(&format!("{added}: Option<")));
    // No snapshot in format 1 holds a struct that came later.
    let owner = |field: &String| field.split('.').next().unwrap().to_owned();
    let older_structs: BTreeSet<_> = frozen.iter().map(owner).collect();
    fields.retain(|field| older_structs.contains(&owner(field)));
    fields.retain(|field| !frozen.contains(field) && !is_added(field));
    fields.retain(|field| !NEVER_MISSING.iter().any(|start| field.starts_with(start)));
    assert!(fields.is_empty(), "older snapshots lack {fields:#?}: see docs/snapshots.md");
}

/// `Struct.field: Type` for the structs in `kept!`, which take a missing field for an empty one.
fn declared(path: &Path, fields: &mut BTreeSet<String>) {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.for_each(|entry| declared(&entry.unwrap().path(), fields));
    }
    let source = fs::read_to_string(path).unwrap();
    let declaration = Regex::new(r"(?m)^ +pub (?:struct ([[:word:]]+)|(.+: .+),$)").unwrap();
    // These are saved as strings.
    let text_types = Regex::new(": (Message|Address|EventType)$").unwrap();
    for block in source.split("\nkept! {").skip(1).filter_map(|rest| rest.split("\n}").next()) {
        let mut owner = String::new();
        for found in declaration.captures_iter(block) {
            match found.get(1) {
                Some(name) => owner = name.as_str().to_owned(),
                None => {
                    let field = text_types.replace(&found[2], ": String");
                    let field = field.replace("WithoutNulls<", "BTreeMap<String, ");
                    fields.insert(format!("{owner}.{field}"));
                }
            }
        }
    }
}
