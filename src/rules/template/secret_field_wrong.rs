use super::pointing::{at_query, each_task, edit_query, editing, stalled};
use crate::model::login::Client;
use crate::model::query::{Call, Renderer};
use crate::model::vault::{SecretRequest, has_token, require_settings};
use crate::parse::error::{ErrorKind, Part};
use crate::parse::template::{Function, SecretFields};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;

pub const RULE: Rule = Rule {
    id: "template-secret-field-wrong",
    title: "A template reads a Vault secret in the form of the other KV version",
    fault: "KV version 1 returns a secret's keys under `.Data`, and version 2 under `.Data.data`. \
        On version 2, the wrong form is no error: the template writes `<no value>`, and the task \
        starts with that as its password. On version 1, the template fails. Without VAULT_ADDR \
        and VAULT_TOKEN, `lint` takes a path with `data/` after the mount for version 2.",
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
    let failure = renderer.stalls().into_iter().find(|stall| {
        let error = stall.event.message.error();
        error.is(ErrorKind::TemplateInvalid)
            && error.parts(Part::Name).any(|field| field.starts_with(".Data."))
    });
    let (version, is_suspect) = match fields {
        SecretFields::Flat => (2, path.trim_matches('/').split('/').nth(1) == Some("data")),
        SecretFields::Nested => (1, failure.is_some()),
        SecretFields::Both => return Ok(None),
    };
    if !is_suspect && !has_token(renderer.cluster) {
        return Ok(None);
    }
    let request = match renderer.cluster.optionally(|| request_of(call)) {
        Ok(Some(request)) if is_data(&request, version) => Some(request),
        // Version 1 can have a folder named data, so a path is no evidence against a running job.
        Err(_) if is_suspect && (failure.is_some() || renderer.group.job.proposed) => None,
        _ => return Ok(None),
    };
    // On version 1, a secret can have a key named "data".
    let is_proven = request.is_some() && (version == 2 || failure.is_some());
    let is_broken =
        failure.is_some() || (is_proven && renderer.has_rendered() && !call.query.conditional);
    let (written, meant) =
        if version == 2 { (".Data", ".Data.data") } else { (".Data.data", ".Data") };
    let result = if version == 1 { "fails or is empty" } else { "gets \"<no value>\"" };
    let summary = format!("{renderer} gets no values from Vault secret \"{path}\"");
    let severity = if is_broken { Severity::Error } else { Severity::Warning };
    let group = renderer.group;
    let fault = at_query(severity, call.site, &call.query, summary)
        .with(request, |fault, request| {
            fault.seen(vault::mounts(), format!("{} is KV version {version}", request.mount))
        })
        .with(failure, stalled(renderer))
        .cause(format!(
            "the template reads {written}.KEY, but KV version {version} returns the keys under \
             {meant}. So the template {result}"
        ))
        .fix(Risk::RestartsTasks, format!("change {written}.KEY to {meant}.KEY in the template"))
        .explains(failure.map(|_| State::TemplateFails(group.into())))
        .explains(is_broken.then(|| State::TasksCannotRun(group.into())));
    let edit = Edit::replace(format!("{written}."), format!("{meant}."));
    let edit = edit_query(call.site, &call.query, edit);
    let fault =
        editing(fault, call.site, edit.map(|it| it.to("do this for each key of the secret")));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Confidence;
    use crate::rules::testing::Fixture;

    /// Edited: job "shop" has this template. kv/ is version 2, and old/ is version 1.
    fn reading(text: &str) -> Fixture {
        Fixture::recorded("vault-secrets-1").with_template("shop", text)
    }

    #[test]
    fn the_form_of_the_other_version_writes_no_value() {
        let flat = reading(r#"{{ with secret "kv/shop/db" }}{{ .Data.password }}{{ end }}"#);
        assert_eq!(flat.fires(&RULE, &["to .Data.data.KEY"]).severity, Severity::Error);
        reading(r#"{{ $s := secret "old/cart" }}{{ $s.Data.data.password }}"#)
            .fires(&RULE, &["to .Data.KEY"]);
    }

    #[test]
    fn on_version_1_it_is_the_cause_of_the_templates_failure() {
        let findings = Fixture::recorded("vault-secrets-13").findings();
        assert_eq!((findings.len(), findings[0].rule), (1, RULE.id));
        assert!(findings[0].effects.iter().any(|effect| effect.rule == "template-query-invalid"));
    }

    #[test]
    fn the_right_form_both_forms_and_metadata_are_silent() {
        for text in [
            r#"{{ (secret "kv/data/shop/db").Data.data.password }}"#,
            r#"{{ (secret "kv/metadata/shop/db").Data.current_version }}"#,
            r#"{{ with secret "kv/a" }}{{ or .Data.data.password .Data.password }}{{ end }}"#,
            r#"{{ with secret "kv/a" }}{{ with .Data.data }}{{ .Data.x }}{{ end }}{{ end }}"#,
        ] {
            reading(text).silent(&RULE);
        }
    }

    #[test]
    fn without_the_mounts_the_path_counts_only_in_a_job_file() {
        let text = r#"{{ (secret "kv/data/shop/db").Data.password }}"#;
        let draft = Fixture::recorded("dev-agents-1").proposing_template(text);
        assert_eq!(draft.fires(&RULE, &[]).confidence, Confidence::Likely);
        Fixture::recorded("vault-secrets-1").deny(vault::mounts()).not_checked(&RULE);
    }
}
