use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::*;

fn plain(items: &[Item]) -> Json {
    fn value(of: Value) -> Json {
        match of {
            Value::Null => Json::Null,
            Value::Bool(on) => on.into(),
            Value::Number(spelling) => Value::integer(&spelling).into(),
            Value::String(text) => text.into(),
            Value::Secret => "secret".into(),
            Value::List(all) => all.into_iter().map(value).collect(),
            Value::Object(items) => plain(&items),
        }
    }
    Json::Object(items.iter().map(|item| (item.key().to_owned(), value(item.inner()))).collect())
}

fn read(text: &str) -> Json {
    plain(&parse("a.hcl", text).unwrap().items)
}

/// Everything that a snapshot would store of a text.
fn stored(text: &str, table: &keys::Key) -> String {
    json!(parse("a.hcl", text).map(|document| mask::document(document, table))).to_string()
}

#[test]
fn strings_keep_interpolations_raw() {
    assert_eq!(read(r#"a = "\x41\u00e9${Z:-"a\n"}""#), json!({"a": r#"Aé${Z:-"a\n"}"#}));
}

#[test]
fn json_objects_of_objects_become_labels() {
    let document = parse("a.json", r#"{"namespace": {"*": {"policy": "read"}},}"#).unwrap();
    assert_eq!(document.items[0].keys, ["namespace", "*"]);
}

#[test]
fn a_missing_comma_silently_ends_the_json_form() {
    let text = "{\"a\": {\"b\": 1\n  \"c\": 2},\n\"d\": 3}";
    let document = parse("a.json", text).unwrap();
    assert_eq!(plain(&document.items), json!({"a": {"b": 1}}));
    assert_eq!(document.unread.map(|error| (error.at.line, error.at.column)), Some((2, 3)));
    assert!(parse_strict_json("a.json", text).is_err());
}

#[test]
fn a_comment_swallows_lines_that_end_in_a_carriage_return_alone() {
    let document = parse("a.hcl", "# note\ra = 1\r").unwrap();
    assert!(
        document.items.is_empty() && document.unread.unwrap().message.contains("carriage return")
    );
    assert_eq!(parse("a.hcl", "# note\r\na = 1\r\n").unwrap().unread, None);
}

#[test]
fn an_error_names_its_cause_and_place() {
    let cases: [(&[u8], _, _); 12] = [
        (b"client {\n  a = 1\n", "never closed", (1, 8)),
        (b"a = 1\n}", "closes no block", (2, 1)),
        (b"a = \"b\nc = 1", "never closed", (1, 5)),
        (b"a = 5s", "double quotes", (1, 5)),
        (b"a = 10.0.0.1", "double quotes", (1, 5)),
        (b"a = var.b", "bare words", (1, 5)),
        (b"a = \"C:\\data\"", "backslash", (1, 8)),
        (b"a = [\"b\"\n\"c\"]", "comma", (2, 1)),
        ("a =\u{a0}1".as_bytes(), "no plain space", (1, 4)),
        (b"{\n# note\n}", "no comments", (2, 1)),
        (b"a = 1 # caf\xe9", "UTF-8", (1, 12)),
        (b"\xff\xfea\0", "UTF-8", (1, 1)),
    ];
    for (text, cause, place) in cases {
        let SyntaxError { message, at } = parse_bytes("a.hcl", text).unwrap_err();
        assert!(message.contains(cause) && (at.line, at.column) == place, "{message} at {at:?}");
    }
}

#[test]
fn deep_nesting_is_an_error_and_no_overflow() {
    for text in [
        "a {".repeat(50_000),
        format!("a = {}", "[".repeat(50_000)),
        "{\"a\":".repeat(50_000),
        "a ".repeat(50_000) + "{}",
    ] {
        assert!(parse("a.hcl", &text).unwrap_err().message.contains("levels deep"));
    }
}

#[test]
fn no_secret_is_stored() {
    let nomad = [
        r#"server { encrypt = "hunter2", enabled = true } # was hunter2"#,
        r#"server { encrpyt = "hunter2" }"#,
        r#"server { gossip = "hunter2" }"#,
        "server {\n encrypt = hunter2\n}",
        "vault { token = <<E\nhunter2\nE\n}",
        r#"client { server_join { retry_join = ["provider=aws secret_access_key=hunter2"] } }"#,
        r#"client { meta { db_password = "hunter2", url = "https://u:hunter2@h/?t=hunter2" } }"#,
        r#"consul { address = "u:hunter2@h:8500" }"#,
        r#"plugin "docker" { config { auth { helper = "hunter2" } } }"#,
        r#"plugin { password = "hunter2" }"#,
    ];
    let consul = [
        r#"{"acl":{"enabled":true,"tokens":{"agent":"hunter2"}},"datacenter":"dc1"}"#,
        r#"{"acl":{"tokens":{"agent":"hunter2"}} "datacenter":"dc1"}"#,
        "acl {\n tokens {\n agent = \"hunter2\n }\n}",
        r#"acl { agent = "hunter2" }"#,
        r#"acl { tokns { agent = "hunter2" } }"#,
        r#"check { header = { X-Id = ["hunter2"] }, args = ["mysql", "-phunter2"] }"#,
    ];
    for (texts, table) in [(&nomad[..], &keys::NOMAD), (&consul[..], &keys::CONSUL)] {
        texts.iter().for_each(|text| assert!(!stored(text, table).contains("hunter2"), "{text}"));
    }
}

#[test]
fn a_harmless_value_with_a_secret_like_name_is_kept() {
    let text =
        r#"client { host_volume "secrets" { path = "/srv/a" } } tls { key_file = "/k.pem" }"#;
    let kept = stored(text, &keys::NOMAD);
    assert!(kept.contains("/srv/a") && kept.contains("/k.pem"));
}

fn tree() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Json::from),
        any::<i32>().prop_map(Json::from),
        "[a-zé \"\\\\\n#{}/]{0,8}".prop_map(Json::from)
    ];
    let object =
        |inner| prop::collection::btree_map("[a-z_]{1,3}", inner, 0..4).prop_map(|all| json!(all));
    let value = leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Json::from), object(inner)]
    });
    object(value.boxed())
}

fn hcl(value: &Json, gap: &str, comma: &str) -> String {
    match value {
        Json::Object(all) => {
            let items = all.iter().map(|(key, value)| {
                format!("{key}{gap}={gap}{}{comma}{gap}", hcl(value, gap, comma))
            });
            format!("{{{gap}{}}}", items.collect::<String>())
        }
        Json::Array(all) => format!(
            "[{}]",
            all.iter().map(|each| hcl(each, gap, comma) + "," + gap).collect::<String>()
        ),
        plain => plain.to_string(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn layout_changes_nothing(
        tree in tree(),
        gap in r"( |\t|\n|\r\n| # c\n| /\* c \*/ ){1,2}",
        comma in ",?",
    ) {
        prop_assert_eq!(&read(&format!("top {}", hcl(&tree, &gap, &comma)))["top"], &tree);
    }

    #[test]
    fn strict_json_agrees_with_the_standard(tree in tree(), cut in any::<prop::sample::Index>()) {
        let mut text = format!("{tree:#}");
        prop_assert_eq!(plain(&parse_strict_json("a.json", &text).unwrap().items), tree);
        text.remove(text.floor_char_boundary(cut.index(text.len())));
        let is_valid = serde_json::from_str::<Json>(&text).is_ok();
        prop_assert_eq!(parse_strict_json("a.json", &text).is_ok(), is_valid);
    }

    #[test]
    fn any_text_is_read_or_refused_at_one_of_its_lines(
        text in r#"(client|token|é|[={}\[\],:"\\ \n#]|<<-?E\n|E\n|\$\{|/\*|0x|-?1|\.){0,30}"#,
    ) {
        match parse("a.hcl", &text) {
            Ok(document) => _ = mask::document(document, &keys::NOMAD),
            Err(error) => prop_assert!(error.at.line <= text.split('\n').count()),
        }
    }
}
