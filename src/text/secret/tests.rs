use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn masks_values_and_keeps_columns() {
    let line = r#"consul { token = "abc", key_file = "/k.pem", address = "http://u:pw@h" }"#;
    let want = r#"consul { token = "***", key_file = "/k.pem", address = "http://u:**@h" }"#;
    assert_eq!(mask_line(line), want);
}

#[test]
fn each_kind_of_secret_is_masked_in_a_line_or_tag() {
    let lines = [
        "traefik.http.middlewares.a.basicauth.users=ann:$apr1$x,bob:hunter2",
        "traefik.http.middlewares.a.headers.customrequestheaders.Authorization=Token hunter2",
        "url=https://h/hook?sig=hunter2",
        "options=retries=3,password=hunter2",
        "X-Api-Key:hunter2",
        "https://hunter2@git.example/repo",
        "postgres://app:a/hunter2@db/app",
        "app:hunter2@tcp(db:3306)/app",
        r#"tokens = ["a", "hunter2"]"#,
        r#"settings = "{\"sshKey\": \"hunter2\"}""#,
        r#"path = "/health?k=hunter2""#,
    ];
    for line in lines {
        assert!(!mask_line(line).contains("hunter2"), "{}", mask_line(line));
    }
}

#[test]
fn a_harmless_line_stays_as_it_is() {
    let lines = [
        r#"address = "auth.service.consul:8080""#,
        r#"image = "redis:7@sha256:0a1b2c""#,
        r#"source = "https://h:8443/@scope/pkg""#,
        "traefik.http.routers.web.rule=Host(`web.example`)",
        r#"plugins.secrets.vault.version = "1.0""#,
        "auth = {",
    ];
    for line in lines {
        assert_eq!(mask_line(line), line);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn masking_keeps_every_column(line in r#"(token|://|[=:@/?"\\\[\] é1a])*"#) {
        prop_assert_eq!(mask_line(&line).chars().count(), line.chars().count());
    }

    #[test]
    fn surrounding_text_never_exposes_a_secret(before in "[a-z=:/é ]{0,20}", after in ".{0,20}") {
        let text = format!("{before} token=hunter2 {after}");
        prop_assert!(!mask_line(&text).contains("hunter2"));
    }
}

#[test]
fn a_password_key_needs_no_separator() {
    assert!(["dbpass", "rootpw", "DBPASS"].into_iter().all(looks_secret));
    assert!(!["cache_bypass", "only_passing", "passive"].into_iter().any(looks_secret));
}
