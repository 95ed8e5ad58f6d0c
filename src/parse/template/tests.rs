use super::*;

fn read(text: &str) -> Scan {
    let env = |name: &str| matches!(name, "BACKEND" | "DB_PASSWORD").then(|| "shop".to_owned());
    scan(text, "", "", &env)
}

fn calls(text: &str) -> Vec<String> {
    let scan = read(text);
    assert_eq!(scan.error, None, "{text}");
    scan.queries.iter().map(Query::to_string).collect()
}

fn last(text: &str) -> Query {
    read(text).queries.pop().unwrap()
}

fn syntax_error(text: &str) -> (usize, String) {
    match read(text).error {
        Some(ScanError::Syntax { line, message }) => (line, message),
        other => panic!("{text}: {other:?}"),
    }
}

#[test]
fn each_function_is_in_its_own_row_and_stored_under_its_name() {
    for (row, function) in Function::all().enumerate() {
        assert_eq!(function as usize, row);
        assert_eq!(serde_json::to_value(function).unwrap(), function.name());
    }
}

#[test]
fn resolves_every_way_of_building_a_name() {
    for text in [
        r#"{{ range service "shop-http" }}{{ end }}"#,
        "{{- service `shop-http` -}}",
        r#"{{ service (printf "%s-http" (env "BACKEND")) }}"#,
        r#"{{ env "BACKEND" | printf "%v-http" | service | len }}"#,
        r#"{{ $b := env "BACKEND" }}{{ service (print $b "-http") }}"#,
        r#"{{ with "SHOP_HTTP" | toLower | replaceAll "_" "-" }}{{ service . }}{{ end }}"#,
        r#"{{ (index (service "shop-http") 0).Address }}"#,
        r#"{{ $n := "shop-http" }}{{ if 1 }}{{ $n := "other" }}{{ end }}{{ service $n }}"#,
        r#"{{ define "up" }}{{ service "shop-http" }}{{ end }}{{/* key "not/asked" */}}"#,
    ] {
        assert_eq!(calls(text), [r#"service "shop-http""#], "{text}");
    }
    assert_eq!(calls(r#"{{ service "a" "any" }}"#), [r#"service "a|any""#]);
    assert_eq!(calls(r#"{{ nomadService 1 (env "ID") "a" }}"#), [r#"nomadService "a""#]);
}

#[test]
fn names_what_keeps_an_argument_from_being_known() {
    for (text, blocker) in [
        (r#"{{ key (printf "a/%s" (env "HOST")) }}"#, r#"env "HOST""#),
        ("{{ range services }}{{ service .Name }}{{ end }}", ".Name"),
        (r#"{{ $n := "a" }}{{ if 1 }}{{ $n = "b" }}{{ end }}{{ key $n }}"#, "$n"),
        (r#"{{ range $n := "a" }}{{ key $n }}{{ end }}"#, "$n"),
        (r#"{{ service (key "name") }}"#, r#"key "name""#),
    ] {
        assert_eq!(last(text).argument, Argument::Unresolved(blocker.to_owned()), "{text}");
    }
}

#[test]
fn an_else_or_a_guard_makes_a_result_optional() {
    for (text, optional) in [
        (r#"{{ range service "a" }}{{ else }}none{{ end }}"#, true),
        (r#"{{ if service "a" }}{{ range service "a" }}{{ end }}{{ end }}"#, true),
        (r#"{{ $s := service "a" }}{{ if gt (len $s) 0 }}{{ end }}"#, true),
        (r#"{{ if keyExists "a" }}{{ key "a" }}{{ end }}"#, true),
        (r#"{{ if keyExists "a" }}{{ key "b" }}{{ end }}"#, false),
        (r#"{{ with key "a" }}{{ else }}never reached{{ end }}"#, false),
        (r#"{{ with service "a" }}{{ index . 0 }}{{ end }}"#, false),
        (r#"{{ range $i, $s := service "a" }}{{ if $i }},{{ else }}{{ end }}{{ end }}"#, false),
    ] {
        assert_eq!(last(text).optional, optional, "{text}");
    }
}

#[test]
fn a_call_in_a_branch_is_conditional() {
    assert!(last(r#"{{ if env "X" }}{{ key "a" }}{{ end }}"#).conditional);
    assert!(!last(r#"{{ if env "X" }}{{ end }}{{ key "a" }}"#).conditional);
    assert!(!last(r#"{{ with secret "s" }}{{ key "a" }}{{ end }}"#).conditional);
}

#[test]
fn knows_what_a_range_prints_only_if_it_does_for_every_instance() {
    for (range, body, prints) in [
        (r#"service "a""#, "to {{ .Address }}:{{ .Port }};", Prints::AddressAndPort),
        (r#"$i, $s := service "a""#, "{{ $s.Address }} {{ $s.Port }}", Prints::Address),
        (r#"service "a""#, "{{ if .Tags }}{{ .Address }}{{ end }}", Prints::Unknown),
        (r#"service "a""#, "{{ if .Tags }}{{ continue }}{{ end }}{{ .Address }}", Prints::Unknown),
        (r#"service "a""#, "{{ .Address | base64Encode }}", Prints::Unknown),
        (r#"service "a" | sprig_rest"#, "{{ .Address }}", Prints::Unknown),
    ] {
        let text = ["{{ range ", range, " }}", body, "{{ end }}"].concat();
        assert_eq!(last(&text).prints, prints, "{text}");
    }
}

#[test]
fn honours_delimiters_and_counts_lines() {
    let found = scan("{{ key \"a\" }}\r\n[[ key \"b\" ]]\r\n", "[[", "]]", &|_| None).queries;
    assert_eq!(found.len(), 1);
    assert_eq!((found[0].to_string().as_str(), found[0].line), (r#"key "b""#, 2));
}

#[test]
fn keeps_no_text_default_or_secret_variable() {
    for text in [
        r#"hunter2 {{ keyOrDefault "a" "hunter2" }}{{ secret "pki/x" "password=hunter2" }}"#,
        r#"{{ "hunter2" | keyOrDefault "a" | service }}"#,
        r#"{{ key (env "DB_PASSWORD") }}"#,
        r#"{{ end "hunter2" }}"#,
    ] {
        let stored = serde_json::to_string(&read(text)).unwrap();
        assert!(!stored.contains("hunter2") && !stored.contains("shop"), "{stored}");
    }
}

#[test]
fn refuses_what_go_refuses() {
    for (text, line, message) in [
        ("a\n{{ range services }}\nb", 2, "has no `end`"),
        ("a\n\n{{ end }}", 3, "has no block"),
        ("\n{{ $labels.instance }}", 2, "undefined variable $labels"),
        (r#"{{ nomadservice "a" }}"#, 1, "closest name is nomadService"),
        (r#"{{ key "a" | default "b" }}"#, 1, "need the prefix sprig_"),
        (r#"{{ key "a" | toJson }}"#, 1, "closest name is toJSON"),
        (r#"{{ key "a" "#, 1, "unclosed action"),
    ] {
        let found = syntax_error(text);
        assert!(found.0 == line && found.1.contains(message), "{text}: {found:?}");
    }
}

#[test]
fn accepts_the_functions_of_go_consul_template_and_sprig() {
    let text = r#"{{ envOrDefault "A" "b" | printf "%s" | sprig_quote | toJSON }}{{ key "a" }}"#;
    assert_eq!(calls(text), [r#"key "a""#]);
}

#[test]
fn leaves_unread_what_go_may_accept() {
    let chain = |links| format!("{{{{ if 1 }}}}{}{{{{ end }}}}", "{{ else if 1 }}".repeat(links));
    let nested = format!("{{{{ {}1{} }}}}", "(".repeat(5000), ")".repeat(5000));
    assert_eq!(read(&chain(250)).error, None);
    for text in [&chain(50_000), &nested, "{{ 1 | }}", "{{ ($a := 1) }}"] {
        assert!(matches!(read(text).error, Some(ScanError::Unread { .. })));
    }
}

#[test]
fn what_is_never_closed_is_blamed_on_the_line_that_opens_it() {
    for open in [r#"{{ key "a }}"#, r#"{{ key "a""#, "{{ key `a }}", "{{/* a }}"] {
        let text = format!("{{{{ \"{{{{\" }}}}\n{open}\nb\n{{{{ key \"c\" }}}}\n");
        assert_eq!(syntax_error(&text).0, 2, "{open}");
    }
}

#[test]
fn a_misspelled_function_gets_the_closest_name() {
    for (typo, meant) in [("servce", "service"), ("kye", "key"), ("evn", "env")] {
        assert!(syntax_error(&format!("{{{{ {typo} 1 }}}}")).1.ends_with(meant));
    }
    for other in ["env", "len", "sprig_keys", "peerings"] {
        assert_eq!(read(&format!("{{{{ {other} 1 }}}}")).error, None);
    }
}

#[test]
fn splits_an_argument_into_its_parts() {
    let full = Target::parse(Function::Service, "v1.2.web?ns=shop@eu.1~_agent|warning").unwrap();
    assert_eq!((full.name.as_str(), full.tag.as_deref()), ("web", Some("v1.2")));
    assert_eq!(
        (full.namespace.as_deref(), full.datacenter.as_deref()),
        (Some("shop"), Some("eu.1"))
    );
    assert!(full.accepts("warning") && !full.accepts("passing"));

    let variable = Target::parse(Function::NomadVar, " /a/b.c@prod.eu").unwrap();
    assert_eq!((variable.name.as_str(), variable.region.as_deref()), ("a/b.c", Some("eu")));
    assert_eq!(Target::parse(Function::Key, "/a b/c@dc1").unwrap().name, "a b/c");
}

#[test]
fn refuses_arguments_outside_the_grammar() {
    for argument in ["a|passing, warning", "${NAME}", "a|healthy", "a?tag=b", "a/b", "é", "a\n"] {
        assert!(Target::parse(Function::Service, argument).is_err(), "{argument}");
    }
    assert!(Target::parse(Function::NomadService, "a?ns=b").is_err());
    assert_eq!(last(r#"{{ key "" }}"#).target(), None);
}

mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: &[&str] = &[
        "{{", "}}", "{{- ", " -}}", " ", "\n", "é", "if", "else", "end", "range", "with", "define",
        "(", ")", "|", "$a", ":=", "=", ".", ".A", "\"a\"", "\"", "key", "service", "printf", "/*",
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn reported_lines_exist_in_the_text(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..30),
        ) {
            let text = format!("{{{{ {} }}}}", pieces.join(" "));
            let scan = read(&text);
            let mut lines: Vec<_> = scan.queries.iter().map(|query| query.line).collect();
            if let Some(ScanError::Syntax { line, .. }) = scan.error {
                lines.push(line);
            }
            prop_assert!(lines.iter().all(|line| (1..=text.lines().count()).contains(line)));
        }

        #[test]
        fn the_text_around_actions_changes_nothing(
            before in "[^{\n]{0,20}", after in "[^{]{0,20}",
        ) {
            let action = r#"{{ range service "a" }}{{ key "b" }}{{ end }}"#;
            prop_assert_eq!(read(&format!("{before}{action}{after}")), read(action));
        }

        #[test]
        fn a_service_query_splits_into_what_it_was_made_of(
            tag in "[a-z=:.-]{1,8}", name in "[A-Za-z0-9_-]{1,8}", datacenter in "[a-z.-]{1,8}",
        ) {
            let target = Target::parse(Function::Service, &format!("{tag}.{name}@{datacenter}"));
            let (tag, datacenter) = (Some(tag), Some(datacenter));
            prop_assert_eq!(target, Ok(Target { name, tag, datacenter, ..Target::default() }));
        }
    }
}
