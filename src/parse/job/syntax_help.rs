//! Better fixes for the syntax errors whose cause the parser's message does not show.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{Opened, open_at_end};
use super::problem::{Problem, ProblemKind};
use crate::text::secret::pattern;

/// The start of a line, up to a point that is outside every string and comment.
const OUTSIDE_STRINGS: &str = r#"^(?:[^"\#/]|"(?:[^"\\]|\\.)*")*"#;

/// Replaces the fix of a problem that stopped the parser. The message stays as it is.
pub fn improve(problem: Problem) -> Problem {
    static SPACE_AFTER_MARKER: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"{OUTSIDE_STRINGS}<<-?[\w-]+[ \t]+$")));
    let file = problem.span.whole_file();
    let (text, at) = (file.text(), file.text().floor_char_boundary(problem.span.range().start));
    let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let in_heredoc = open_at_end(&text[..start])
        .is_some_and(|open| open.iter().any(|opening| opening.what == Opened::Heredoc));
    let help = match template_tool(text, line, in_heredoc) {
        _ if problem.kind != ProblemKind::Invalid => return problem,
        Some((tool, how)) => {
            format!("render the template first. The file looks like a {tool} template: {how}")
        }
        None if !in_heredoc && SPACE_AFTER_MARKER.is_match(line) => {
            "remove the space after the heredoc's marker. The marker must end its line".into()
        }
        None => return problem,
    };
    Problem { help: Some(help), replacement: None, ..problem }
}

/// The tool whose syntax is on this line, and how to render the file with that tool.
fn template_tool(text: &str, line: &str, in_heredoc: bool) -> Option<(&'static str, &'static str)> {
    // `[[` also starts a list of lists, and a test in a shell script.
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"\[\[-?\s*(\.[A-Za-z_]|/\*|\$\w+\s*:=|(var|meta|template|define|if|else|end|range",
            r"|with|or|env|consulKey\w*|fileContents)(\s|\]\]))"
        ))
    });
    static PACK: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\[\[[^\]]*(\b(var|meta|template) "|\.my\.|\.nomad_pack\.)"#));
    // Inside a string or a heredoc, `{{` is for Nomad's own templates, and `${` is HCL.
    static JINJA: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"{OUTSIDE_STRINGS}\{{[{{%]")));
    static TERRAFORM: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"{OUTSIDE_STRINGS}[$%]\{{")));
    match ACTION.is_match(line) {
        true if PACK.is_match(text) => Some((
            "Nomad Pack",
            "run `nomad-pack render PACK --to-dir DIR`, and then `nclu lint DIR`",
        )),
        true => Some(("Levant", "run `levant render FILE | nclu lint -`")),
        false if in_heredoc => None,
        false if JINJA.is_match(line) => Some((
            "Jinja",
            "use Ansible's template module, or run `jinja2 FILE DATA | nclu lint -`",
        )),
        false if TERRAFORM.is_match(line) => Some((
            "Terraform",
            "put the result of templatefile() in an output, and run `terraform output -raw NAME | \
                nclu lint -`. In a plain job file, `${` and `%{` are valid only inside a string",
        )),
        false => None,
    }
}
