//! Expected values are those of `nomad job run -output` 1.11.3.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value as Json, json};

use super::ProblemKind::*;
use super::*;

fn read_with(text: &str, inputs: &Inputs) -> JobFile {
    read("jobs/a.nomad", text, inputs, &|path| match path {
        "app.tpl" | "jobs/near.tpl" => Ok("pass=hunter2 {{ key \"app/db\" }}\n".to_owned()),
        _ => Err("no such file".to_owned()),
    })
}

fn file(text: &str) -> JobFile {
    read_with(text, &Inputs::default())
}

fn in_task(above: &str, body: &str) -> String {
    format!("{above}\njob \"j\" {{\ngroup \"g\" {{\ntask \"t\" {{\n{body}\n}}\n}}\n}}\n")
}

fn task(file: &JobFile) -> &Node {
    file.job.as_ref().unwrap().nearest("TaskGroups/g/Tasks/t")
}

fn value(expression: &str) -> Json {
    let file =
        file(&in_task("variable \"unset\" {}", &format!("config {{\nv = ({expression})\n}}")));
    assert_eq!(file.problems.len(), 1, "{expression}: {:?}", file.problems);
    task(&file).nearest("Config/v").to_json()
}

fn problem(text: &str) -> Problem {
    let mut problems = file(text).problems;
    assert_eq!(problems.len(), 1, "{problems:?}");
    problems.remove(0)
}

#[test]
fn expressions_give_what_nomad_gives() {
    for (expression, want) in [
        (
            r#"format("%5s|%-3s|%03d|%.2f|%q|%%", "a", "b", 7, 1.239, "x")"#,
            json!(r#"    a|b  |007|1.24|"x"|%"#),
        ),
        (r#"formatlist("%s:%s", ["a", "b"], "x")"#, json!(["a:x", "b:x"])),
        (r#"substr("hello", -3, 2)"#, json!("ll")),
        (r#"regex_replace("ab12", "([0-9])", "<$1>")"#, json!("ab<1><2>")),
        (r#"title("hello wor-ld")"#, json!("Hello Wor-Ld")),
        (r#"urlencode("a b/c~")"#, json!("a+b%2Fc~")),
        (r#"convert(["b", "a", "b"], set(string))"#, json!(["a", "b"])),
        ("max(1, [2, 5]...)", json!(5)),
        ("range(3, 1)", json!([3, 2])),
        ("[{ a = 1 }, { a = 2 }][*].a", json!([1, 2])),
        ("{ for k, v in { a = 1, b = 1 } : v => k... }", json!({"1": ["a", "b"]})),
        ("[for x in [1, 2, 3] : x * 2 if x > 1]", json!([4, 6])),
        (r#"{ a = 1, a = 2, "b" = 1, "b" = 3 }"#, json!({"a": 2, "b": 3})),
        (r#""%{ if true }a\n%{ else }b%{ endif }""#, json!("a\n")),
        (r#""a ${~ "b" ~} c""#, json!("abc")),
        (r#""${ attr.x }""#, json!("${ attr.x }")),
        (r#""${attr.x}}""#, json!("${attr.x}}}")),
        ("can(var.nope)", json!(false)),
    ] {
        assert_eq!(value(expression), want, "{expression}");
    }
}

#[test]
fn only_what_depends_on_an_unknown_value_is_unknown() {
    for (expression, want) in [
        (r#""a-${var.unset}-b""#, json!(format!("a-{UNKNOWN}-b"))),
        (r#"concat(["a"], [var.unset])"#, json!(["a", UNKNOWN])),
        (r#"upper("a${var.unset}")"#, json!(UNKNOWN)),
        (r#""a${var.unset}" == "a""#, json!(UNKNOWN)),
        ("var.unset.a[0] + 1", json!(UNKNOWN)),
        ("var.unset ? 1 : 2", json!(UNKNOWN)),
        ("var.unset || true", json!(true)),
        ("uuidv4()", json!(UNKNOWN)),
    ] {
        assert_eq!(value(expression), want, "{expression}");
    }
}

#[test]
fn the_last_source_of_a_variable_wins() {
    let text = in_task("variable \"u\" { default = \"default\" }", "user = var.u");
    let user = |inputs: &Inputs| task(&read_with(&text, inputs)).text("User").to_owned();
    let mut inputs = Inputs { environment: vec![("u".into(), "env".into())], ..Inputs::default() };
    assert_eq!(user(&inputs), "env");
    inputs.var_files.push(("a.vars".into(), "u = \"file\"".into()));
    assert_eq!(user(&inputs), "file");
    inputs.vars.push(("u".into(), "flag".into()));
    assert_eq!(user(&inputs), "flag");
}

#[test]
fn a_value_for_another_job_is_refused_unless_it_is_shared() {
    let mut inputs = Inputs { vars: vec![("x".into(), "1".into())], ..Inputs::default() };
    assert_eq!(read_with(&in_task("", ""), &inputs).problems[0].kind, Invalid);
    inputs.shared = vec!["x".into()];
    assert!(read_with(&in_task("", ""), &inputs).problems.is_empty());
}

#[test]
fn faults_are_named_on_their_line() {
    let validated = "variable \"n\" {\ndefault = 0\nvalidation {\ncondition = var.n > 0\n\
        error_message = \"Too low.\"\n}\n}";
    let lower_case = validated.replace("= 0", "= 1").replace("Too", "too");
    for (above, body, kind, line, words) in [
        ("", "drivr = \"exec\"", Invalid, 5, "write \"driver\""),
        ("", "memory = 100", Invalid, 5, "belongs in a resources block"),
        ("", "user =\u{a0}1", Invalid, 5, "U+00A0"),
        ("", "user = [[ .name ]]", Invalid, 5, "render the template first"),
        ("", "teleport = true", UnknownKey, 5, "teleport"),
        ("", "kill_timeout = \"1d\"", Invalid, 5, "duration"),
        ("", "logs {}\nlogs {}", Invalid, 6, "only one"),
        ("", "template \"a\" {}", Invalid, 5, "no name"),
        ("", "resources = {\n}", Invalid, 5, "-hcl1"),
        ("", "env {\n\"A\" = 1\n}", Invalid, 6, "-hcl1 -output FILE | nclu lint -"),
        ("", "logs { max_files = 1, disabled = true }", Invalid, 5, "HCL 1"),
        ("", "user = \"${A:-b}\"", Invalid, 5, "write `$${`"),
        ("", "user = \"a\ndriver = \"é\"", Invalid, 5, "string is never closed"),
        ("", "user = \"a\nb\"", Invalid, 5, "string is never closed"),
        ("", "user = \"a", Invalid, 5, "string is never closed"),
        ("", "  config {\n    a = \"}\" # }\n  logs {\n  }", Invalid, 5, "`{` is never closed"),
        ("", "config {\na = [1,\n2\n}", Invalid, 6, "`[` is never closed"),
        ("", "user = <<E\na\nF", Invalid, 5, "heredoc is never closed"),
        ("", "user = <<E\n\"$${\na ${b\nc\nE", Invalid, 7, "`${` is never closed"),
        ("", "user = file(\"gone\")", Invalid, 5, "no such file"),
        ("", "user = file(\"near.tpl\")", RelativePath, 5, "in the directory jobs"),
        ("locals { a = local.a }", "", Invalid, 1, "depends on itself"),
        ("variables { name = 1 }", "user = var.nme", Invalid, 5, "write \"var.name\""),
        ("variable \"a\" { type = \"string\"\n}", "", Invalid, 1, "HCL 1"),
        (&lower_case, "", Invalid, 5, "full sentence"),
        ("locals \"a\" {}", "", Invalid, 1, "no name"),
        ("", "user = null", Invalid, 5, "cannot be null"),
        ("", "scaling \"disk\" {}", Invalid, 5, "only \"cpu\" and \"mem\""),
        (validated, "", Invalid, 4, "fails its validation"),
    ] {
        let found = problem(&in_task(above, body));
        let output = format!("{} {}", found.message, found.help.unwrap_or_default());
        assert_eq!((found.kind, found.span.locate().line), (kind, line), "{body}: {output}");
        assert!(output.contains(words), "{body}: {output}");
    }
}

#[test]
fn a_template_names_its_tool_and_a_plain_mistake_names_none() {
    for (body, words) in [
        ("user = ${user}", "Terraform"),
        ("%{ if root }\nuser = 0\n%{ endif }", "Terraform"),
        ("user = \"[[ var \"user\" . ]]\"", "nomad-pack render"),
        ("user = [[ .user ]]", "levant render"),
        ("user = [\"a\", {{ user }}]", "Jinja"),
        ("{% if root %}", "Jinja"),
        ("user = <<E \na\nE", "remove the space"),
        ("user = <<E\n[[ -f x ]] && {{ key \"a\" }} ${A:-b}\nE", "write `$${`"),
        ("user = \"{{ a }} ${A:-b}\"", "write `$${`"),
    ] {
        let Problem { summary, help, .. } = problem(&in_task("", body));
        let said = summary.unwrap_or_default() + &help.unwrap_or_default();
        assert!(said.contains(words), "{body}: {said}");
    }
}

#[test]
fn only_the_encodings_that_nomad_refuses_are_refused() {
    for (bytes, problems) in [
        (&b"# \xe9\xe9\njob \"j\" {} # \xe9"[..], 0),
        (b"\xef\xbb\xbfjob \"j\" {}", 0),
        (b"# \xe9\njob \"\xef\xbf\xbd\" {}", 0),
        (b"{\"ID\": \"\xe9\"}", 0),
        (b"# \xe9\njob \"\xe9\" {}", 1),
        (b"\xef\xbb\xbf{\"ID\": \"j\"}", 1),
    ] {
        let file = read("j", bytes, &Inputs::default(), &|_| Err(String::new()));
        assert_eq!(file.problems.len(), problems, "{}", bytes.escape_ascii());
    }
}

#[test]
fn inherited_values_count_against_the_limit() {
    let job = |tasks: usize| {
        let tasks = "task \"t\" {}\n".repeat(tasks);
        format!("job \"j\" {{\nvault {{ role = indent(1000000, \"\\n\") }}\n{tasks}}}")
    };
    assert!(file(&job(2)).problems.is_empty());
    assert_eq!(problem(&job(100)).kind, ProblemKind::Unsupported);
}

#[test]
fn json_is_read_in_any_letter_case_and_is_not_converted() {
    let text = "{\"job\": {\"id\": \"j\", \"Meta\": null,\n\"TaskGroups\": [{\"Name\": \
        \"g\",\n\"Count\": \"2\"}]}}";
    assert_eq!(problem(text).span.locate().line, 3);
    let job = file(&text.replace("\"2\"", "2")).job.unwrap();
    assert_eq!(job.to_json(), json!({"ID": "j", "TaskGroups": [{"Name": "g", "Count": 2}]}));
}

#[test]
fn a_line_shows_no_env_value_and_no_template_text() {
    let data = "template {\ndata = <<-E\n  hunter2 {{ keyOrDefault \"app/db\" \"hunter2\" }} \
        hunter2\n  E\n}";
    let file = file(&in_task("", &format!("env {{ DB = \"hunter2\" }}\n{data}")));
    assert_eq!(task(&file).nearest("Env/DB").span.locate().text, "env { DB = \"*******\" }");
    let query =
        task(&file).nearest("Templates/0/EmbeddedTmpl").origin.find("app/db").unwrap().reveal();
    assert_eq!(query.text, "  ******* {{ keyOrDefault \"app/db\" \"*******\" }} *******");
    assert_eq!((query.line, query.column, query.width), (8, 28, 6));
}

/// Every line of a file, as a report would show it.
fn shown(text: &str) -> String {
    let job = file(text).job.unwrap().span;
    let starts = text.match_indices('\n').map(|(at, _)| at + 1).chain([0]);
    starts.map(|at| job.at(at..at).locate().text + "\n").collect()
}

#[test]
fn only_the_values_of_known_and_harmless_keys_are_shown() {
    for body in [
        r#"evn { DB = "hunter2" }"#,
        r#"pasword = "hunter2""#,
        "pasword = hunter2",
        "Env = {\nDB = \"hunter2\"\n}",
        r#"user { a = "hunter2" }"#,
        r#"user = { a = "hunter2" }"#,
        r#"resources = { a = "hunter2" }"#,
        r#"config { pasword = "hunter2" }"#,
        "config { args = [hunter2] }",
        "env = { A = hunter2 }",
        "constraint {\nattribute = \"${meta.db_password}\"\nvalue = \"hunter2\"\n}",
        r#"meta { pasword = "hunter2" }"#,
        "template {\ndta = <<E\nhunter2\nE\n}",
        "dynamic \"evn\" {\nfor_each = [\"hunter2\"]\ncontent { a = \"hunter2\" }\n}",
        r#"artifact { source = "https://h.test/hunter2" }"#,
        r#"service { name = "${meta.url}?sig=hunter2" }"#,
        "user = \"#\" # hunter2\n/* hunter2\nhunter2 */ leader = true // hunter2",
    ] {
        let text = in_task("variable \"v\" { defualt = \"hunter2\" }", body);
        let shown = shown(&text.replace("group", "type = \"batch\" # x\ngroup"));
        assert!(!shown.contains("hunter") && shown.contains("type = \"batch\" # *"), "{shown}");
    }
    let task = r#"{"Name": "t", "Evn": {"A": "hunter2"}, "Env": {"A": "hunter2", "A": ""}}"#;
    let shown = shown(&format!(r#"{{"ID": "j", "TaskGroups": [{{"Tasks": [{task}]}}]}}"#));
    assert!(!shown.contains("hunter") && shown.contains(r#""Name": "t""#), "{shown}");
}

#[test]
fn a_fault_at_column_0_is_shown_at_the_start_of_its_line() {
    // serde_json counts columns from 1, except for an end of file after a line break.
    let at = problem("{\"ID\":\n").span.locate();
    assert_eq!((at.line, at.column), (2, 1));
    let at = Span::of_private_file("t", "{{ a }}\n").at(0..0).reveal();
    assert_eq!((at.line, at.column), (1, 1));
}

#[test]
fn a_bad_line_of_a_variable_file_leaves_no_variable_unset() {
    let text = in_task("variable \"a\" {}\nvariable \"b\" {}", "");
    for values in ["a = nope()\nb = 1", "a = \"x\nb = 1", "{\"a\": x, \"b\": 1}"] {
        let inputs = Inputs { var_files: vec![("v".into(), values.into())], ..Inputs::default() };
        let [only] = &read_with(&text, &inputs).problems[..] else { panic!("{values}") };
        assert_eq!((only.kind, only.span.locate().to_string()), (Invalid, "v:1".into()));
    }
}

#[test]
fn a_template_s_line_is_found_past_a_directive() {
    let data = "template {\ndata = <<E\n%{ if true ~}\na\n%{ endif ~}\nb\nE\n}";
    let file = file(&in_task("", data));
    let line = task(&file).nearest("Templates/0/EmbeddedTmpl").line(2).unwrap();
    assert_eq!(line.locate().line, 10);
}

#[test]
fn no_spelling_of_a_string_in_an_action_exposes_it() {
    for default in [r#""a\"hunter2""#, r#""hunter2}}""#, "`hunter2`"] {
        let line = format!("{{{{ keyOrDefault \"app/db\" {default} }}}}");
        let shown = Span::of_private_file("t", &line).find("app/db").unwrap().reveal().text;
        assert!(shown.starts_with("{{ keyOrDefault \"app/db\"") && !shown.contains("hunter"));
    }
}

#[test]
fn a_line_that_does_not_parse_shows_no_value() {
    for body in [
        "env {\nDB = hunter2 x\n}",
        "user = <<E\nhunter2 ${A:-hunter2}\nE",
        "env {\n\"DB\" = \"hunter2\"\n}",
        "env {\nuser = \"hunter2\" x\n}",
        "config {\nargs = [\n\"a\" \"hunter2\"\n]\n}",
        "user = \"a\" env { A = \"hunter2\" }",
        "user = \"a\" \"b\" # hunter2",
        "template {\ndata = <<E\nhunter2 = ${A:-b}\nE\n}",
    ] {
        assert!(!problem(&in_task("", body)).span.locate().text.contains("hunter"), "{body}");
    }
    assert!(!problem("{\"Env\": {\"DB\": \"hunter2\",}}").span.locate().text.contains("hunter"));
}

#[test]
fn a_harmless_line_that_does_not_parse_is_shown() {
    for line in ["user = ${user}", r#"user = "a" "b""#, r#"kill_timeout = [[ var "t" . ]]"#] {
        assert_eq!(problem(&in_task("", line)).span.locate().text, line);
    }
    let list = in_task("", "service {\ntags = [\n\"a\" \"b\"\n]\n}");
    assert_eq!(problem(&list).span.locate().text, r#""a" "b""#);
    let json = r#"{"ID": "j", "Meta": {"A": "hunter2"}, "Priority": 5 x"#;
    let shown = r#"{"ID": "j", "Meta": {"A": "*******"}, "Priority": 5 *"#;
    assert_eq!(problem(json).span.locate().text, shown);
}

#[test]
fn text_is_found_in_the_local_or_file_that_it_came_from() {
    let file = file(&in_task(
        "locals { t = trimspace(file(\"app.tpl\")) }",
        "template { data = local.t }",
    ));
    let query =
        task(&file).nearest("Templates/0/EmbeddedTmpl").origin.find("app/db").unwrap().reveal();
    assert_eq!(
        (query.file.as_str(), query.text.as_str()),
        ("app.tpl", "************ {{ key \"app/db\" }}")
    );
}

#[test]
fn evaluation_stops_at_its_budget() {
    let chain = |link: fn(usize) -> String| {
        let links: String = (0..300).map(|n| format!("l{n} = {}\n", link(n + 1))).collect();
        format!("locals {{\n{links}l300 = \"x\"\n}}")
    };
    let loops = "locals { a = [for a in range(999) : [for b in range(999) : range(999)]] }";
    for above in [
        chain(|n| format!("[local.l{n}, local.l{n}]")),
        chain(|n| format!("local.l{n}")),
        loops.into(),
    ] {
        assert_eq!(problem(&in_task(&above, "")).kind, Unsupported);
    }
}

const SAMPLE: &str = r#"variable "n" { default = [1, 2] }
locals { s = "é${join(",", var.n)}" }
job "j" {
  dynamic "group" {
    for_each = { for n in var.n : "g${n}" => n }
    labels   = [group.key]
    content {
      count = group.value * 2
      task "t" {
        env { A = "${attr.x} ${local.s}" }
        template {
          data = <<-E
            %{ for n in var.n ~} {{ key "${n}" }} %{ endfor }
          E
        }
      }
    }
  }
}
"#;

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_damaged_file_gives_a_job_or_a_problem_that_can_be_shown(
        at in 0..SAMPLE.len(),
        cut in 0..9_usize,
        junk in r#"[\]\[{}$%"~<.*é0a\n ]{0,3}"#,
    ) {
        let mut text = SAMPLE.to_owned();
        text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + cut), &junk);
        let file = file(&text);
        prop_assert!(file.job.is_some() || !file.problems.is_empty());
        for problem in file.problems {
            prop_assert!(problem.span.locate().line <= text.lines().count() + 1);
        }
    }

    #[test]
    fn a_job_reads_back_from_its_json_form(count in 0..999_u32, text in r"[a-z é\n<]{0,12}") {
        let hcl = SAMPLE.replace("* 2", &format!("* {count}"));
        let hcl = hcl.replace("${attr.x}", &text.replace('\n', "\\n"));
        let job = file(&hcl).job.unwrap().to_json();
        prop_assert_eq!(file(&job.to_string()).job.unwrap().to_json(), job);
    }
}
