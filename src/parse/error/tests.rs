use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::ErrorKind::*;
use super::*;

fn reduced(text: &str) -> String {
    Message::from(text).to_string()
}

/// Written after the forms in the products' sources and in public bug reports. A line that is
/// followed by `=> TEXT` is reduced to that text, and any other stays as it is.
const SAMPLES: &str = include_str!("samples.txt");

#[test]
fn real_errors_keep_what_explains_them() {
    let mut wrong = Vec::new();
    let mut lines = SAMPLES.lines().peekable();
    while let Some(line) = lines.next() {
        let expected = lines.next_if(|next| next.starts_with("=> ")).map_or(line, |it| &it[3..]);
        let got = reduced(line);
        if got != expected || reduced(&got) != got {
            wrong.push(format!("{line}\n=> {got}\n"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.concat());
}

#[test]
fn every_row_matches_its_own_phrase_after_reduction() {
    for (kind, phrase) in table::ROWS {
        let text = phrase.replace("^ ", "").replace('*', "for a while");
        assert_eq!(reduced(&text), text);
        assert!(Message::from(text).is(*kind), "{phrase}");
    }
}

#[test]
fn an_error_has_its_kinds_and_parts() {
    let error = Error::parse(
        "Vault: Error making API request.\n\nURL: GET https://vault.service.consul:8200/v1/sys\n\
         Code: 403. Errors:\n\n* open /etc/vault/ca.pem: permission denied",
    );
    assert!(error.concerns_vault() && error.is(PermissionDenied) && !error.is(VaultSealed));
    assert_eq!(error.status(), Some(403));
    assert_eq!(Vec::from_iter(error.parts(Part::Host)), ["vault.service.consul"]);
    assert_eq!(Vec::from_iter(error.parts(Part::Path)), ["/etc/vault/ca.pem"]);

    let error = Error::parse("listen tcp [::1]:8080: bind: address already in use");
    assert!(error.is(AddressInUse));
    assert_eq!(Vec::from_iter(error.parts(Part::Address)), ["[::1]:8080"]);
    assert_eq!(Error::parse("Exit Code: 137").status(), None);
}

#[test]
fn an_agents_error_uses_the_phrase_from_the_table() {
    let error = Error::parse("rpc error: no cluster leader, token hunter2");
    assert_eq!(error.phrase(NoLeader), Some("No cluster leader"));
}

#[test]
fn a_word_inside_a_name_or_a_path_is_not_an_error() {
    let cases = [
        ("Missing: kv.block(errors/permission denied)", PermissionDenied),
        ("open /srv/connection-refused/a: is a directory", ConnectionRefused),
        ("exec: \"echo no space left on device\": not found", NoSpace),
        ("Task's sibling \"x509\" failed", BadCertificate),
        ("Failed to pull `eof`: not found", EndOfFile),
        ("Sent interrupt to failed-jobs", Failed),
        ("Template failed: kv.block(app/parse:x): EOF", TemplateInvalid),
    ];
    for (text, kind) in cases {
        assert!(!Error::parse(text).is(kind) && !Message::from(text).is(kind), "{text}");
    }
}

#[test]
fn the_message_decides_between_events_of_one_type() {
    let cases = [
        ("Restart Signaled", "healthcheck: check \"up\" unhealthy", EventKind::RestartByCheck),
        ("Restart Signaled", "User requested task to restart", EventKind::RestartByRequest),
        ("Killing", "Template failed: EOF", EventKind::KillingForFailure),
        ("Killing", "Sent interrupt", EventKind::Killing),
        ("Template", "Missing: kv.block(a)", EventKind::WaitingForTemplate),
        ("Something New", "Missing: kv.block(a)", EventKind::Other),
    ];
    for (name, message, kind) in cases {
        let name: EventType = serde_json::from_value(name.into()).unwrap();
        assert_eq!(name.classify(&message.into()), kind, "{message}");
    }
}

#[test]
fn the_source_is_named_only_where_text_was_dropped() {
    let told = |text: &str| Message::from(text).with_source(&["nomad", "alloc", "status", "a b"]);
    assert_eq!(told("bad value"), "bad value");
    assert_eq!(told("bad value xyzzy"), "bad value … (full text: nomad alloc status 'a b')");
}

#[test]
fn a_long_message_is_cut_between_words() {
    let start = "no ".repeat(660);
    assert_eq!(reduced(&format!("{start}https://hunter2hunter2@h.example")), start + "…");
}

#[test]
fn a_known_word_is_dropped_where_a_password_stands() {
    for text in [
        "login failed with password secret",
        "login failed: password is secret",
        "DB_PASS = secret is invalid",
        "PASS=secret is invalid",
        "parsing \"secret\": invalid syntax",
        "running app --pw secret: exit status 1",
        "fork/exec /bin/app secret: permission denied",
        "Zugangswort: secret",
    ] {
        assert!(!reduced(text).contains("secret"), "{}", reduced(text));
    }
}

#[test]
fn an_address_keeps_its_host_and_route() {
    let cases = [
        ("", ""),
        ("consul:8500", "consul:8500"),
        ("[::1]:8502", "[::1]:8502"),
        ("unix:///run/consul/http.sock", "unix:///run/consul/http.sock"),
        ("ops:7a/b@10.0.0.2:8500", "10.0.0.2:8500"),
        ("https://u:p@nomad/.well-known/jwks.json?k=v", "https://nomad/.well-known/jwks.json"),
        ("/v2/healthz/4f9a1c77e2?k=a@b", "/v2/healthz/…"),
        ("https://h.example?k=a@b.example", "https://…"),
    ];
    for (address, expected) in cases {
        assert_eq!(&*Address::from(address.to_owned()), expected);
    }
}

/// Code that needs more than a `Message` offers adds a row to the table.
#[test]
fn no_code_turns_a_message_into_text_to_search_it() {
    let search = crate::text::secret::pattern(
        r"(?x) (message|output|description|r\#type) \s* \.to_string\(\) \s*
            (== | \.(contains|starts_with|ends_with|find|split|strip_|as_str|to_lowercase))",
    );
    let mut paths = vec![std::path::PathBuf::from("src")];
    while let Some(path) = paths.pop() {
        match std::fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                let source = std::fs::read_to_string(&path).unwrap_or_default();
                assert!(!search.is_match(&source), "{} searches a message", path.display());
            }
        }
    }
}

/// `{}` is where a secret stands.
const PLACES: &[&str] = &[
    "{}",
    "plugin said {} and gave up",
    "token {} is not valid",
    "PASSWORD={} is invalid",
    "invalid environment variable \"A={}\"",
    "registry said {\"password\":\"{}\"}",
    "status code: 500: {\"message\":\"bad login {}\"}",
    "sent Authorization: Basic {}",
    "exec: \"mysql -uroot -p{}\": executable file not found in $PATH",
    "exec: \"KEY={} app\": executable file not found in $PATH",
    "exec: \"/bin/app {}\": stat /bin/app {}: no such file or directory",
    "fork/exec /bin/app user {}: no such file or directory",
    "running [/usr/bin/mount -o password={} /mnt]: exit status 1",
    "failed to download artifact \"https://ci:{}@files.example/app.tgz\": bad response code: 404",
    "failed to download artifact \"git::https://{}@git.example/app\": EOF",
    "failed to download artifact \"https://files.example/bot1:{}/file\": EOF",
    "failed to download artifact \"https://files.example/hooks/{}\": EOF",
    "error downloading 's3::https://b.example/a?key={}'",
    "parse \"https://ci:{}@files.example\": invalid port \":{}\" after host",
    "Failed to pull `ci:{}@registry.example/app:1`: invalid reference format",
    "dial postgres://app:{}@db/app",
    "app:{}@tcp(db:3306)/app",
    "HTTP GET http://u:{}@10.0.0.2:80/up/{}?k={}: 500 {} Output: {}",
    "executing \"\" at <keyOrDefault \"a\" \"{}\">: strconv.Atoi: parsing \"{}\": invalid syntax",
    "Missing: vault.read(kv/app?key={})",
    "Exit Code: 1, Exit Message: \"login as {} failed\"",
    "bad key -----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----",
];

/// Whether five characters in a row of the secret, with a letter or digit, have come through.
fn leaks(secret: &str, shown: &str) -> bool {
    let pieces = (0..=secret.len() - 5).map(|at| &secret[at..at + 5]);
    pieces.filter(|piece| piece.contains(char::is_alphanumeric)).any(|piece| shown.contains(piece))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 100,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_generated_secret_never_leaks(
        secret in "[A-Za-z0-9]{16,40}|[a-f0-9]{32}|[A-Za-z0-9+/]{30}=|[A-Za-z0-9!#$%&*/:?@_-]{20}",
    ) {
        for place in PLACES {
            let shown = reduced(&place.replace("{}", &secret));
            prop_assert!(!leaks(&secret, &shown), "{place}: {shown}");
        }
        for place in ["https://u:{}@h.example/a", "u:{}@h:8500", "/up?k={}", "https://h/{}"] {
            let shown = Address::from(place.replace("{}", &secret));
            prop_assert!(!leaks(&secret, &shown), "{place}: {shown}");
        }
    }

    /// A segment of a check's path that reads as a word is kept, so that place is left out.
    #[test]
    fn a_chosen_password_never_leaks(
        secret in "[a-z]{8,12}|[A-Z][a-z]{5,8}[0-9]{1,4}!?|[0-9]{6,10}",
    ) {
        for place in PLACES.iter().map(|place| place.replace("/up/{}", "/up")) {
            let shown = reduced(&place.replace("{}", &secret));
            prop_assert!(!shown.contains(&secret), "{place}: {shown}");
        }
    }

    #[test]
    fn an_assignment_inside_a_real_error_never_leaks(
        line in prop::sample::select(Vec::from_iter(SAMPLES.lines())),
        at in any::<prop::sample::Index>(),
        secret in "[A-Za-z0-9]{16}",
    ) {
        let mut words: Vec<_> = line.split(' ').collect();
        let assignment = format!("X={secret}");
        words.insert(at.index(words.len() + 1), &assignment);
        let shown = reduced(&words.join(" "));
        prop_assert!(!leaks(&secret, &shown), "{shown}");
    }

    #[test]
    fn any_text_can_be_read(
        text in r#"(at <|>:|kv\.get\(|://|exec: |[-=:@/?"'`\\\[\](){} é…1a])*"#,
    ) {
        prop_assert!(!reduced(&text).contains(char::is_control));
    }
}

#[test]
fn a_message_reads_the_same_in_a_snapshot() {
    let long = format!("Exit Code: 1, Exit Message: \"{}EOF\"", "rpc error: ".repeat(200));
    for text in [
        "failed: stat python3 /app/run.py --id 2: zzno such file or directory: unknown",
        r#"Exit Code: 1, Exit Message: "rpc error: code = Una: "executor: error zz: EOF""#,
        &long,
    ] {
        assert_eq!(reduced(&reduced(text)), reduced(text));
    }
}

#[test]
fn an_error_with_two_phrases_of_one_kind_is_saved_as_it_opens() {
    let error = Error::parse("context deadline exceeded (Client.Timeout exceeded)");
    let saved = serde_json::to_value(&error).unwrap();
    let opened: Error = serde_json::from_value(saved.clone()).unwrap();
    assert_eq!(serde_json::to_value(&opened).unwrap(), saved);
    assert_eq!(opened.phrase(ErrorKind::Timeout), error.phrase(ErrorKind::Timeout));
}

#[test]
fn only_the_start_of_a_long_error_or_line_is_read() {
    for (words, is_found) in [(900, true), (1000, false)] {
        let text = "a ".repeat(words) + "connection refused";
        let entry = format!("2026-01-05T09:00:00.000Z [ERROR] client: {text}");
        let found = [
            Error::parse(&text).is(ErrorKind::ConnectionRefused),
            Message::from(text.as_str()).is(ErrorKind::ConnectionRefused),
            !log::errors(&text).is_empty(),
            !agent_log::errors(&entry, None, None).is_empty(),
        ];
        assert_eq!(found, [is_found; 4]);
    }
}

#[test]
fn the_recorded_messages_lose_nothing() {
    let field = crate::text::secret::pattern(
        r#""(?:[A-Za-z]*(?:Message|Description)|Output)":("(?:[^"\\]|\\.)*")"#,
    );
    let mut texts = std::collections::BTreeSet::<String>::new();
    for file in std::fs::read_dir("tests/fixtures").unwrap() {
        let json = std::fs::read_to_string(file.unwrap().path()).unwrap();
        texts.extend(field.captures_iter(&json).map(|it| serde_json::from_str(&it[1]).unwrap()));
    }
    assert!(texts.len() > 50);
    let changed = texts.iter().map(|text| (text, reduced(text))).filter(|(text, now)| *text != now);
    assert_eq!(Vec::from_iter(changed), []);
}
