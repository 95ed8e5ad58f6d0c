//! Parses Go templates with gotmpl, and handles the cases where gotmpl differs from Go.

use std::sync::LazyLock;

use gotmpl::TemplateError;
use gotmpl::parse::{DefineNode, ListNode, Node, Parser};
use regex::Regex;

use super::ScanError;
use crate::text::secret::pattern;

const MAX_BYTES: usize = 2 << 20;
/// gotmpl limits nesting, except in a chain of `else if`, where it would overflow the stack.
const MAX_ELSE_IFS: usize = 250;

pub type Tree = (ListNode, Vec<DefineNode>);

pub fn parse(text: &str, left: &str, right: &str) -> Result<Tree, ScanError> {
    static ELSE_IF: LazyLock<Regex> = LazyLock::new(|| pattern(r"else\s+(if|with)"));
    if text.len() > MAX_BYTES || ELSE_IF.find_iter(text).count() > MAX_ELSE_IFS {
        return Err(unread("the template is too large"));
    }
    let parse = |text: &str| Parser::new(text, left, right)?.parse();
    let tree =
        parse(text).map_err(|error| match (explain(error), unclosed(text, left, right)) {
            (ScanError::Syntax { line: noticed, .. }, Some(line)) if line < noticed => {
                let message = "an action, or a string in the action, is never closed".to_owned();
                ScanError::Syntax { line, message }
            }
            (error, _) => error,
        })?;

    // gotmpl lets the end of the text close a block, and stops at an unmatched `end`. Appending an
    // action detects both cases: the action lands inside the block, or is never reached.
    let followed_by = |action: &str| parse(&format!("{text}\n{left} {action} {right}"));
    let Ok((probed, _)) = followed_by("0") else {
        return Err(unread("the template has unusual delimiters"));
    };
    let (line, message) = match probed.nodes.last() {
        Some(Node::Action(action)) if action.pos.offset > text.len() => return Ok(tree),
        _ if followed_by(")").is_ok() => (last_line(&tree.0), "an `end` or `else` has no block"),
        _ => (last_line(&tree.0), "a block has no `end`"),
    };
    Err(ScanError::Syntax { line, message: message.to_owned() })
}

/// The line of the first unclosed action. gotmpl reads on, and fails at a later action.
fn unclosed(text: &str, left: &str, right: &str) -> Option<usize> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`|(?s:/\*.*?\*/)|[^"'`/])"#)
    });
    let mut rest = text;
    loop {
        rest = rest.split_once(left)?.1;
        let start = text.len() - rest.len();
        while !rest.starts_with(right) {
            match TOKEN.find(rest).filter(|_| !rest.starts_with(left)) {
                Some(token) => rest = &rest[token.end()..],
                None => return Some(text[..start].matches('\n').count() + 1),
            }
        }
        rest = &rest[right.len()..];
    }
}

/// The line of the last top-level node.
fn last_line(list: &ListNode) -> usize {
    match list.nodes.last() {
        Some(Node::If(block) | Node::Range(block) | Node::With(block)) => block.pos.line,
        Some(Node::Text(text)) => text.pos.line,
        Some(Node::Action(action)) => action.pos.line,
        _ => list.pos.line,
    }
}

fn unread(reason: &str) -> ScanError {
    ScanError::Unread { reason: reason.to_owned() }
}

fn explain(error: TemplateError) -> ScanError {
    match error {
        TemplateError::Parse { line: 0, .. } => unread("the template is nested too deeply"),
        // Go allows a pipe with nothing after it, and a declaration in parentheses.
        TemplateError::Parse { line, message, .. }
            if message == "empty command" || message.contains("RightParen, got Declare") =>
        {
            unread(&format!("line {line} has an action that is empty or unusual"))
        }
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            // The rest of the message quotes the template, which may be secret.
            let message = message.split(" (").next().unwrap_or_default();
            ScanError::Syntax { line, message: message.to_owned() }
        }
        _ => unread("the template could not be parsed"),
    }
}
