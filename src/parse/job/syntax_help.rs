//! Better fixes for the syntax errors whose cause the parser's message does not show.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{Opened, open_at_end};
use super::problem::{Problem, ProblemKind};
use crate::text::secret::pattern;

/// The start of a line, up to a point that is outside every string and comment.
const OUTSIDE_STRINGS: &str = r#"^(?:[^"\#/]|"(?:[^"\\]|\\.)*")*"#;

/// A tool's name, and how to render a file with the tool.
type Tool = (&'static str, &'static str);

const PACK: Tool =
    ("Nomad Pack", "run `nomad-pack render PACK --to-dir DIR`, and then `nclu lint DIR`");
const LEVANT: Tool = ("Levant", "run `levant render FILE | nclu lint -`");
const JINJA: Tool =
    ("Jinja", "use Ansible's template module, or run `jinja2 FILE DATA | nclu lint -`");
const TERRAFORM: Tool = (
    "Terraform",
    "put the result of templatefile() in an output, and run `terraform output -raw NAME | nclu \
        lint -`",
);

/// Replaces the summary and fix of a problem that stopped the parser. The message stays as it is.
pub fn improve(problem: Problem) -> Problem {
    static SPACE_AFTER_MARKER: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"{OUTSIDE_STRINGS}<<-?[\w-]+[ \t]+$")));
    let file = problem.span.whole_file();
    let (text, at) = (file.text(), file.text().floor_char_boundary(problem.span.range().start));
    let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let in_heredoc = open_at_end(&text[..start])
        .is_some_and(|open| open.iter().any(|opening| opening.what == Opened::Heredoc));
    let (summary, help) = match template_tool(text, line, in_heredoc) {
        _ if problem.kind != ProblemKind::Invalid => return problem,
        Some((tool, how)) => (
            Some(format!("the file looks like a {tool} template, which is not yet a job")),
            format!("render the template first: {how}"),
        ),
        None if !in_heredoc && SPACE_AFTER_MARKER.is_match(line) => (
            None,
            "remove the space after the heredoc's marker. The marker must end its line".into(),
        ),
        None => return problem,
    };
    Problem { summary, help: Some(help), replacement: None, ..problem }
}

/// For a wrong value in a file that parses. A template parses if all its placeholders are inside
/// strings, such as `count = "${count}"`.
pub fn suggest_rendering(problem: &mut Problem) {
    // Nomad's own variables have a dot or are in upper case.
    static TERRAFORM_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{[a-z][a-z0-9_]*\}"));
    let written = problem.span.text();
    let (tool, how) = match pack_or_levant(problem.span.whole_file().text(), written) {
        _ if problem.kind != ProblemKind::Invalid || written.contains('\n') => return,
        Some(tool) => tool,
        None if written.contains("{{") && written.contains("}}") => JINJA,
        None if TERRAFORM_NAME.is_match(written) => TERRAFORM,
        None => return,
    };
    let otherwise = problem.help.as_ref().map(|help| format!(". Otherwise, {help}"));
    let help = format!("if the file is a {tool} template, render the template first: {how}");
    problem.help = Some(help + &otherwise.unwrap_or_default());
    problem.replacement = None;
}

/// The tool whose syntax is on this line.
fn template_tool(text: &str, line: &str, in_heredoc: bool) -> Option<Tool> {
    // Inside a string or a heredoc, `{{` is for Nomad's own templates, and `${` is HCL.
    static BRACES: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#"{OUTSIDE_STRINGS}\{{[{{%\#]"#)));
    static INTERPOLATION: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"{OUTSIDE_STRINGS}[$%]\{{")));
    pack_or_levant(text, line).or_else(|| match in_heredoc {
        false if BRACES.is_match(line) => Some(JINJA),
        false if INTERPOLATION.is_match(line) => Some(TERRAFORM),
        _ => None,
    })
}

fn pack_or_levant(text: &str, line: &str) -> Option<Tool> {
    // `[[` also starts a list of lists, and a test in a shell script.
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"\[\[-?\s*(\.[A-Za-z_]|/\*|\$\w+\s*:=|(var|meta|template|define|if|else|end|range",
            r"|with|or|env|consulKey\w*|fileContents)(\s|\]\]))"
        ))
    });
    static PACK_ACTION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\[\[[^\]]*(\b(var|meta|template) "|\.my\.|\.nomad_pack\.)"#));
    ACTION.is_match(line).then(|| if PACK_ACTION.is_match(text) { PACK } else { LEVANT })
}
