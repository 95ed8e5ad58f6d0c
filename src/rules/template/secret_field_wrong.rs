use super::pointing::{at_query, each_task};
use crate::model::login::Client;
use crate::model::query::{Call, Renderer};
use crate::model::vault::{SecretRequest, has_token, require_settings};
use crate::parse::template::{Function, SecretFields};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;

pub const RULE: Rule = Rule {
    id: "template-secret-field-wrong",
    title: "A template reads a Vault secret in the form of the other KV version",
    fault: "KV version 1 returns a secret's keys under `.Data`, and version 2 under `.Data.data`. \
        The wrong form is no error: the template writes `<no value>`, and the task starts with \
        that as its password. Without VAULT_ADDR and VAULT_TOKEN, nclu takes a path with `data/` \
        after the mount for version 2.",
    not_a_fault: "A template that handles both forms. A secret's metadata, and other secrets \
        engines.",
    fix: "Use `.Data.data.KEY` on KV version 2, and `.Data.KEY` on version 1.",
    check: |cluster| {
        each_task(cluster, |renderer| {
            for_each::of(&renderer.calls(|function| function == Function::Secret), check)
        })
    },
};

fn check(call: &Call) -> Seen<Option<Fault>> {
    let (renderer, path) = (call.renderer(), &call.target.name);
    let Some(fields) = call.query.fields.filter(|_| !renderer.is_standalone()) else {
        return Ok(None);
    };
    let looks_like_version_2 =
        fields == SecretFields::Flat && path.trim_matches('/').split('/').nth(1) == Some("data");
    let request = (looks_like_version_2 || has_token(renderer.cluster))
        .then(|| renderer.cluster.optionally(|| request_of(call)).ok())
        .flatten();
    let (version, written, meant) = match (fields, request.as_ref()) {
        (SecretFields::Flat, Some(Some(it))) if is_data(it, 2) => (2, ".Data", ".Data.data"),
        (SecretFields::Flat, None) if looks_like_version_2 => (2, ".Data", ".Data.data"),
        (SecretFields::Nested, Some(Some(it))) if is_data(it, 1) => (1, ".Data.data", ".Data"),
        _ => return Ok(None),
    };
    // On version 1, a secret can have a key named "data".
    let is_proven = version == 2 && request.is_some();
    let is_broken = is_proven && !call.query.conditional && !renderer.group.job.proposed;
    let summary = format!("{renderer} gets no values from Vault secret \"{path}\"");
    let severity = if is_broken { Severity::Error } else { Severity::Warning };
    let fault = at_query(severity, call.site, &call.query, summary)
        .with(request.flatten(), |fault, request| {
            fault.seen(vault::mounts(), format!("{} is KV version {version}", request.mount))
        })
        .cause(format!(
            "the template reads {written}.KEY, but KV version {version} returns the keys under \
             {meant}. The template writes \"<no value>\""
        ))
        .fix(Risk::RestartsTasks, format!("change {written}.KEY to {meant}.KEY in the template"))
        // A wrong field never makes the template wait, but it can make the task fail.
        .explains(
            (is_broken && call.stall.is_none())
                .then(|| State::TasksCannotRun(renderer.group.into())),
        );
    Ok(Some(if is_proven { fault.permanent() } else { fault.likely() }))
}

fn request_of(call: &Call) -> Seen<Option<SecretRequest>> {
    let Renderer { cluster, task, .. } = call.renderer();
    require_settings(cluster, Client::assumed(cluster).vault(), task)?;
    Ok(SecretRequest::of(cluster, call.query.function, &call.target.name)?.ok())
}

/// Whether the request is for the data of a secret in this version of KV, and not for metadata.
fn is_data(request: &SecretRequest, version: u8) -> bool {
    request.kv_version == Some(version) && (version == 1 || request.without_data().is_some())
}
