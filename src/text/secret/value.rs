//! Masking the lines that a report shows and the values that a snapshot keeps.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{MASK, QUOTED, form, looks_secret, pattern, replace, values};

/// Masks the secrets in a line of a file, character for character.
pub fn mask_line(line: &str) -> String {
    let stars =
        |secret: &str| secret.chars().map(|c| if "\"[ ".contains(c) { c } else { '*' }).collect();
    replace(line, [secrets(line), form::random_words("", line)].concat(), stars)
}

/// Masks the secrets inside the value of `key`.
///
/// A random word is replaced with a short checksum, so that [`same`] can still compare it. The
/// checksum does not help to guess a random word. It would help to guess a password, so a password
/// gets no checksum.
pub fn mask_value(key: &str, value: &str) -> String {
    if value.len() < 16 && !value.contains(['=', '@', ':', ' ', '$']) {
        return value.to_owned();
    }
    let mut masked = replace(value, secrets(value), |_| MASK.to_owned());
    for word in form::random_words(key, &masked).into_iter().rev() {
        let step = |sum: u32, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let fnv = masked[word.clone()].bytes().fold(0x811c_9dc5, step);
        masked.replace_range(word, &format!("{MASK}#{:06x}", fnv >> 8));
    }
    masked
}

/// Like [`mask_value`], where the operator chooses both key and value. Rules compare such a value
/// as a label, so a script, a document or anything like a password is masked completely.
pub fn mask_label(key: &str, value: &str) -> String {
    static DOCUMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\{\s*\\*["']|</[[:alpha:]]|^#!|(^|\s)--?[[:alpha:]].*\s"#));
    let is_password = || {
        let has = |kind: fn(char) -> bool| value.contains(kind);
        value.len() >= 10
            && has(|c| "!#$%^&*".contains(c))
            && !has(|c| " {".contains(c))
            && has(char::is_uppercase)
            && has(char::is_lowercase)
            && has(char::is_numeric)
            && !value.contains("://")
    };
    // A few plain words in a heredoc are still a label.
    let is_plain =
        value.len() <= 40 && !value.contains(|c: char| c.is_numeric() || "=:".contains(c));
    let is_long_text = value.trim_end().contains('\n') && !is_plain;
    match DOCUMENT.is_match(value) || is_long_text || is_password() {
        true => MASK.to_owned(),
        false => mask_value(key, value),
    }
}

/// Proxies are configured with tags, so some tags contain credentials.
pub fn mask_tags(tags: &mut [String]) {
    tags.iter_mut().for_each(|tag| *tag = mask_value("", tag));
}

/// The keys and tokens in a text, recognized by their format alone.
pub fn tokens_in(text: &str) -> Vec<&str> {
    let found = form::marked(text).chain(form::random_words("", text));
    found.map(|token| &text[token]).collect()
}

/// Older snapshots have as many stars as the secret had characters.
pub fn is_masked(value: &str) -> bool {
    value.contains("***")
}

/// Whether a part of the value was masked without a checksum, so that the value cannot be compared.
pub fn is_unknown(value: &str) -> bool {
    is_masked(value) && is_masked(&value.replace(&format!("{MASK}#"), ""))
}

/// Whether two values were equal before they were masked. `None` if nclu cannot tell.
pub fn same(one: &str, other: &str) -> Option<bool> {
    if !is_masked(one) && !is_masked(other) {
        return Some(one == other);
    }
    let [one, other] = [one, other].map(|value| mask_value("", value));
    if !is_unknown(&one) && !is_unknown(&other) {
        return Some(one == other);
    }
    let may_be = |masked: &str, other: &str| {
        is_masked(masked) && other.starts_with(masked.split('*').next().unwrap_or_default())
    };
    (!may_be(&one, &other) && !may_be(&other, &one)).then_some(false)
}

/// Whether the tags may include `wanted`. A masked tag counts, unless it is known to differ.
pub fn may_hold(tags: &[String], wanted: &str) -> bool {
    tags.iter().any(|tag| same(tag, wanted) != Some(false))
}

/// Whether a constraint's text refers to node or cloud metadata with a key that looks secret.
pub fn names_secret_meta(text: &str) -> bool {
    let names = text.split("${").skip(1).filter_map(|rest| rest.split('}').next());
    names.filter_map(|name| name.split_once('.')).any(|(kind, key)| {
        (kind == "meta" || kind == "attr" && is_cloud_meta(key)) && looks_secret(key)
    })
}

/// Whether a node attribute is a copy of metadata that the operator set on a cloud machine.
pub fn is_cloud_meta(attribute: &str) -> bool {
    attribute.contains("gce.attr.") || attribute.contains("azure.tag.")
}

/// The ranges of all secrets except the random words.
fn secrets(text: &str) -> Vec<Range<usize>> {
    let by_form = form::marked(text).chain(form::url_paths(text));
    by_form.chain(after_keys(text)).chain(after_flags(text)).chain(logins(text)).collect()
}

/// Inside a value, a key is some other program's setting or an HTTP header.
fn is_secret_inner_key(key: &str) -> bool {
    static MORE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?-u)[a-z](Pass|Signature)$|",
            r"(?i)(^|[._-])(sig|sas|pin|salt|cookie|hmac|creds?)$"
        ))
    });
    looks_secret(key) || MORE.is_match(key)
}

fn after_keys(text: &str) -> Vec<Range<usize>> {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([[:word:].-]+)\\*["']?[ \t]*[=:][ \t]*"#));
    // A value without quotes, as in a tag, may hold spaces and commas, up to a template action.
    const BARE: &str = r#"(?:[^"\\{]|\\.)"#;
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let list = format!(r#"\[(?:{QUOTED}|[^\]"])*"#);
        // An object, or a password in braces in a connection string, but not the start of a block.
        let braces = r#"\{(?:\\*["']|[^\s{}=]+\}).*"#;
        pattern(&format!(r#"(?s)^(?:{QUOTED}|{list}|{braces}|{BARE}(?:{BARE}|\{{[^{{"])*)"#))
    });
    values(text, &KEY, &VALUE, |name, key, value| {
        let is_port_or_mount =
            key[name.len()..] == *":" && value.starts_with(|c: char| c.is_numeric() || c == '/');
        let is_done = value.strip_prefix(MASK).is_some_and(|rest| rest.starts_with(' '));
        is_secret_inner_key(name) && !is_port_or_mount && !is_done
    })
}

/// `--password x`, and `<password>x`.
fn after_flags(text: &str) -> impl Iterator<Item = Range<usize>> {
    static FLAG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?:^|[\s"'])--?([[:word:].-]+)(?:\s+|",\s*")(\\?["'][^"']*|[^\s"-][^\s"]*)"#,
            r"|<([[:word:].-]+)>([^<]+)"
        ))
    });
    FLAG.captures_iter(text).filter_map(|found| {
        let mut groups = found.iter().skip(1).flatten();
        let (name, value) = groups.next().zip(groups.next())?;
        is_secret_inner_key(name.as_str()).then(|| value.range())
    })
}

/// `user:password@host` without a scheme, and Oracle's `user/password@host:port`.
fn logins(text: &str) -> impl Iterator<Item = Range<usize>> {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?:^|[\s"'=,]|thin:)(?:([[:word:].-]+):([^\s"/][^\s"]*)@([[:word:].(\[-]+)"#,
            r#"|([[:word:]-]+)/([^\s"/:]+)@((?://)?[[:word:].-]+):[0-9]+[/:])"#
        ))
    });
    LOGIN.captures_iter(text).filter_map(|found| {
        let mut groups = found.iter().skip(1).flatten();
        let (user, password, host) = (groups.next()?, groups.next()?, groups.next()?);
        (user.as_str() != "mailto" && host.as_str() != "sha256").then(|| password.range())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "q7Zk2LxP9vRt4NwB8cYd";
    const UUID: &str = "3f2b8c1e-7d4a-4e9b-a6c5-0b1d2e3f4a5b";
    const COMMIT: &str = "9f8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c3d2e1f0a";

    #[test]
    fn a_secret_is_recognized_by_an_inner_key_or_a_login() {
        for value in [
            "provider=aws region=eu-west-1 secret_access_key=hunter2",
            r#"{"db": {"password": "hunter2"}}"#,
            r#"{"credentials": {"a": "hunter2"}}"#,
            r#"{\\\"password\\\":\\\"hunter2\\\"}"#,
            "{'dbPass': 'hunter2'}",
            "host=db user=app password='a hunter2'",
            "Server=db;Uid=app;Pwd={hunter2};",
            "app:hunter2@db/app",
            "jdbc:oracle:thin:app/hunter2@db:1521/app",
            "backup --password hunter2",
            "<password>hunter2</password>",
            "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
            "https://hooks.slack.com/services/T0/B0/hunter2",
            "https://chat.example/api/webhooks/1/hunter2",
            "https://api.example/bot123456789:hunter2/send",
            "ann:$apr1$salt$hunter2",
            "ghp_hunter2hunter2",
        ] {
            for masked in [mask_value("note", value), mask_line(value)] {
                assert!(!masked.contains("hunter2"), "{masked}");
            }
        }
    }

    #[test]
    fn a_random_word_is_masked_under_a_harmless_key() {
        let base64 = ["pUqJrVyVRj5jsiYEkM/tFQ==", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"];
        for word in [RANDOM, UUID, COMMIT].into_iter().chain(base64) {
            for text in [word.to_owned(), format!("colour={word}"), format!("a = \"{word}\"")] {
                for masked in [mask_value("note", &text), mask_line(&text)] {
                    assert!(!masked.contains(&word[..8]), "{masked}");
                }
            }
        }
    }

    #[test]
    fn names_ids_and_paths_stay() {
        for (key, value) in [
            ("node_id", UUID),
            ("git_sha", COMMIT),
            ("", &format!("version={COMMIT}")),
            ("", &format!("redis:7@sha256:{COMMIT}")),
            ("", &format!("/var/lib/docker/volumes/{COMMIT}/_data")),
            ("", &format!("{COMMIT}-1.eu-west-1.elb.amazonaws.com:4647")),
            ("", "ami-0a1b2c3d4e5f60718"),
            ("", "myAppV2ProdEuWest1"),
            ("", "Standard_D4ds_v5_Promo_EU2"),
            ("", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
            ("", "Intel(R) Xeon(R) CPU E5-2686 v4 @ 2.30GHz"),
            ("", "5.15.0-1051-aws-x86_64"),
            ("", "R&D"),
            ("", "one\n  two\n"),
            ("", "secrets:/etc/app:ro"),
            ("", "mailto:ops@example.com"),
            ("", "https://git.example/team/app/releases/v1.2.3"),
            ("", "docker.io/envoyproxy/envoy:v${NOMAD_envoy_version}"),
            ("", "traefik.http.routers.web.middlewares=auth@file,compress@file"),
        ] {
            assert_eq!(mask_label(key, value), value);
        }
    }

    #[test]
    fn a_label_is_no_script_document_or_password() {
        for value in ["ann\nhunter2", r#"{"a": "b"}"#, "mysql -phunter2 app", "Tr0ub4dor&3"] {
            assert_eq!(mask_label("note", value), MASK);
        }
    }

    #[test]
    fn a_masked_value_is_never_taken_for_a_different_one() {
        let masked = |value| mask_value("", value);
        assert_eq!(same(&masked(RANDOM), &masked(RANDOM)), Some(true));
        assert_eq!(same(&masked(COMMIT), COMMIT), Some(true));
        assert_eq!(same(&masked(COMMIT), &masked(UUID)), Some(false));
        assert_eq!(same(&masked(COMMIT), "blue"), Some(false));
        assert_eq!(same(&masked("token=a"), "token=a"), None);
        assert_eq!(same(&masked("token=a"), "blue"), Some(false));
        assert_eq!(same(MASK, "blue"), None);
        assert_eq!(same(MASK, MASK), None);
    }
}
