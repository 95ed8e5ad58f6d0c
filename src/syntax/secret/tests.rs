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
fn a_line_or_tag_loses_each_kind_of_secret() {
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

#[test]
fn a_message_loses_each_kind_of_secret() {
    let messages = [
        "consul connect envoy -bootstrap -token hunter2 -proxy-id web",
        "consul connect envoy -token=hunter2",
        r#"login --password "a hunter2" failed"#,
        r#"invalid environment variable "DATABASE=hunter2""#,
        r#"registry said {"password":"hunter2"}"#,
        "bad credentials: password: hunter2",
        "sent Authorization: Bearer hunter2hunter2",
        "sent Authorization: Basic hunter2hunter2",
        r#"error calling parseInt: strconv.ParseInt: parsing "hunter2": invalid syntax"#,
        "failed to download s3::https://b.example?aws_access_key_id=hunter2: 403",
        "dial postgres://app:a/hunter2@db/app",
        "bad key -----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
    ];
    for message in messages {
        assert!(!reduce(message).contains("hunter2"), "{}", reduce(message));
    }
}

#[test]
fn an_error_that_only_speaks_of_secrets_stays_as_it_is() {
    let messages = [
        "failed to derive Consul token for service auth-api: Unexpected response code: 403",
        "Vault: failed to derive vault token: 1 error occurred: * permission denied",
        "Missing: vault.read(secret/data/db), health.service(auth@dc1|passing)",
        "rpc error: code = Unavailable desc = error reading from server: EOF",
        r#"cannot use address_mode="driver": no driver network exists"#,
        "dial tcp auth:8080: connect: connection refused",
    ];
    for message in messages {
        assert_eq!(reduce(message), message);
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
    fn no_neighbour_uncovers_a_secret(before in "[a-z=:/é ]{0,20}", after in ".{0,20}") {
        let text = format!("{before} token=hunter2 {after}");
        prop_assert!(!mask_line(&text).contains("hunter2") && !reduce(&text).contains("hunter2"));
    }
}
