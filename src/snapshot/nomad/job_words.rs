//! The words of a job that are no secret, and so may be kept where a task's log repeats them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Job, SCRIPT_FLAGS};
use crate::parse::error::{Part, PublicWords};
use crate::snapshot::Answer;
use crate::text::secret::{looks_secret, mask_value, pattern};

/// The words after which a script names a program or a module.
const BEFORE_PROGRAM: &[&str] = &["&&", "||", "|", "&", "exec", "then", "do", "import", "-m"];

/// What a snapshot keeps of the job, and the hosts, paths and programs in the rest of its text.
pub fn of(job: &Value) -> PublicWords {
    let mut words = PublicWords::default();
    let kept = Job::decode(job.to_string().as_bytes()).map(|(job, _)| serde_json::to_string(&job));
    words.add(&kept.and_then(Result::ok).unwrap_or_default());
    add_given(&mut words, job, "");
    words
}

fn add_given(words: &mut PublicWords, json: &Value, key: &str) {
    match (key, json) {
        ("Env" | "Meta", Value::Object(all)) => {
            all.iter().for_each(|(key, it)| add_setting(words, key, it.as_str().unwrap_or("")));
        }
        ("args" | "entrypoint", Value::Array(all)) => {
            let mut previous = "";
            for argument in all.iter().filter_map(Value::as_str) {
                if !announces_secret(previous) {
                    let is_script = SCRIPT_FLAGS.contains(&previous);
                    argument.lines().for_each(|line| add_line(words, line, is_script));
                }
                previous = argument;
            }
        }
        ("EmbeddedTmpl", Value::String(text)) => {
            text.lines().for_each(|line| add_line(words, line, text.starts_with("#!")));
        }
        (_, Value::Object(all)) => all.iter().for_each(|(key, it)| add_given(words, it, key)),
        (_, Value::Array(all)) => all.iter().for_each(|it| add_given(words, it, key)),
        _ => {}
    }
}

/// Any value may be a password, unless it is a URL or its key says that it is a place.
fn add_setting(words: &mut PublicWords, key: &str, value: &str) {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        pattern("(?i)[._-]?(host(name)?|addr(ess)?|server|endpoint|dir|path|file|home|config)s?$")
    });
    static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[a-z][a-z0-9+]*://.*[^"',; ]"#));
    // `TOKEN_FILE` is often given the token itself.
    if looks_secret(key) || looks_secret(&PLACE.replace(key, "")) {
        return;
    }
    match URL.find(value) {
        Some(url) => words.add(&Part::Url.reduce(url.as_str())),
        None if PLACE.is_match(key) && !value.contains('@') => words.add(&mask_value(key, value)),
        None => {}
    }
}

/// A line of a script or of a config file, or one argument.
fn add_line(words: &mut PublicWords, line: &str, is_script: bool) {
    static SETTING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^\s*(?:export )?"?([\w.-]+)"?\s*(?:=|: )(.*)"#));
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^((\.{0,2}|local|alloc)/[\w./-]+|[\w-]+(\.[\w-]+)+|[\w.-]+:[0-9]+)$")
    });
    if let Some(setting) = SETTING.captures(line) {
        return add_setting(words, &setting[1], &setting[2]);
    }
    let (masked, mut previous) = (mask_value("", line), ";");
    for word in masked.split_whitespace() {
        let bare = word.trim_matches(|c| "\"'<>();:,".contains(c));
        let is_program =
            is_script && (previous.ends_with(';') || BEFORE_PROGRAM.contains(&previous));
        match bare.split_once('=') {
            // nginx's `proxy_pass` also looks like the label of a secret.
            _ if announces_secret(previous) && !bare.contains("://") => {}
            Some((key, value)) if !key.contains('/') => add_setting(words, key, value),
            _ if bare.contains("://") => add_setting(words, "", bare),
            _ if is_program || PLACE.is_match(bare) => words.add(bare),
            _ => {}
        }
        previous = word;
    }
}

/// Whether the word is a flag or a label such as `--password`, whose value follows.
fn announces_secret(word: &str) -> bool {
    !word.contains(['/', '=', ' ']) && looks_secret(word.trim_matches(['-', ':', '"']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_public(task: &Value) -> bool {
        let words = of(&json!({"ID": "shop", "TaskGroups": [{"Tasks": [task]}]}));
        words.reduce(Part::Host, "cedar") == "cedar"
    }

    fn args(args: &[&str]) -> Value {
        json!({"Config": {"args": args}})
    }

    fn template(text: &str) -> Value {
        json!({"Templates": [{"EmbeddedTmpl": text}]})
    }

    #[test]
    fn a_name_that_the_job_gives_as_a_place_or_a_program_is_public() {
        for task in [
            json!({"Config": {"volumes": ["/srv/cedar:/data"]}}),
            json!({"Env": {"DB_HOST": "cedar"}}),
            json!({"Env": {"DB": "jdbc:postgresql://app:pw@cedar:5432/app"}}),
            args(&["--listen", "cedar:80"]),
            args(&["--data-dir=/srv/cedar"]),
            args(&["-c", "cat /secrets/a.env && cedar serve"]),
            template("proxy_pass http://cedar;"),
            template("db:\n  host: cedar.example"),
        ] {
            assert!(is_public(&task), "{task}");
        }
    }

    #[test]
    fn any_other_value_may_be_a_secret() {
        for task in [
            json!({}),
            json!({"Env": {"SIGNER": "/cedar/tulip", "OTHER": "pa@cedar.example"}}),
            json!({"Env": {"TOKEN_FILE": "/cedar"}}),
            json!({"Env": {"DB_URL": "postgres://app:pa@cedar.example/x@db/app"}}),
            json!({"Meta": {"hook": "http://db/?key=a@cedar.example"}}),
            json!({"Config": {"auth": [{"password": "cedar.example"}]}}),
            args(&["--password", "/cedar/tulip"]),
            args(&["-pcedar.example", "cedar"]),
            args(&["-c", "app --token cedar.example; PW=/cedar app"]),
            template("SIGNER=maple cedar.example"),
            template("requirepass /cedar/tulip"),
        ] {
            assert!(!is_public(&task), "{task}");
        }
    }
}
