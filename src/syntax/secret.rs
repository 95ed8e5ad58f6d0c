//! Recognising secrets in keys, lines and URLs, so that they are dropped on the way in.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What stands in for a value that is set and not shown.
pub const MASK: &str = "********";

const SECRET_WORDS: &str = "token|secret|passw|passphrase|pwd|credential|encrypt|licen[sc]e|private_?key|api_?key|access_?key|auth";

/// Compiles a pattern that is written in the source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("patterns in the source are valid")
}

/// Whether a key's name suggests that its value is a secret.
pub fn looks_secret(key: &str) -> bool {
    static SECRET: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"(?i){SECRET_WORDS}|(^|[._-])(key|pass)$")));
    static NAMES_ONE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)[._-](file|path|dir|method|ttl|policy|enabled)$|author$"));
    SECRET.is_match(key) && !NAMES_ONE.is_match(key)
}

/// Masks, character for character, the values of secret keys and the passwords in URLs.
pub fn mask_line(line: &str) -> String {
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([\w.-]+)("?\s*[=:]\s*)("(?:[^"\\]|\\.)*"?|[^\s,{}\[\]"]+)"#));
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://[^/\s:@]*:)([^\s/]+)(@)"));
    let stars =
        |text: &str| text.chars().map(|c| if c == '"' { c } else { '*' }).collect::<String>();
    let line = PASSWORD.replace_all(line, |c: &Captures| [&c[1], &stars(&c[2]), "@"].concat());
    let masked = ASSIGNMENT.replace_all(&line, |c: &Captures| match looks_secret(&c[1]) {
        true => [&c[1], &c[2], &stars(&c[3])].concat(),
        false => c[0].to_owned(),
    });
    masked.into_owned()
}

/// Tags are how proxies are configured, so some hold credentials.
pub fn mask_tags(tags: &mut [String]) {
    tags.iter_mut().filter(|tag| tag.contains(['=', '@'])).for_each(|tag| *tag = mask_line(tag));
}

/// Reduces a message to status, address and error: no response body, query string or password.
pub fn reduce(message: &str) -> String {
    const LONGEST: usize = 400;
    static USERINFO: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^/\s]*@"));
    static QUERY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(/[^\s?"]*)\?[^\s"]*[^\s":]"#));
    // A template's error quotes the action that failed, with its arguments.
    static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"at <([\w.$]*).*>: "));
    static BEARER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(hv[sbr]\.[\w-]{20,}|eyJ[\w-]+\.[\w.-]+)"));
    let head = message.split(" Output:").next().unwrap_or_default();
    let head = head.split_whitespace().collect::<Vec<_>>().join(" ");
    let head = ACTION.replace_all(&head, "at <$1>: ");
    let head = USERINFO.replace_all(&head, "://");
    let head = QUERY.replace_all(&head, "$1");
    let head = BEARER.replace_all(&head, MASK);
    // Only `key=value` is masked: in prose, "token: permission denied" is the error itself.
    let words = head.split(' ').map(|w| if w.contains('=') { mask_line(w) } else { w.to_owned() });
    words.collect::<Vec<_>>().join(" ").chars().take(LONGEST).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_values_and_keeps_columns() {
        let line = r#"consul { token = "abc", key_file = "/k.pem", address = "http://u:pw@h" }"#;
        let want = r#"consul { token = "***", key_file = "/k.pem", address = "http://u:**@h" }"#;
        assert_eq!(mask_line(line), want);
    }

    #[test]
    fn check_output_loses_its_body_query_and_password() {
        let output = "HTTP GET http://u:pw@10.0.0.2:80/up?key=abc: 404 Not Found Output: hunter2";
        assert_eq!(reduce(output), "HTTP GET http://10.0.0.2:80/up: 404 Not Found");
    }

    #[test]
    fn a_template_error_loses_the_arguments_of_its_action() {
        let event = r#"executing "" at <keyOrDefault "a@" "hunter2">: invalid format"#;
        assert_eq!(reduce(event), r#"executing "" at <keyOrDefault>: invalid format"#);
    }
}
