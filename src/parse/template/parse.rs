//! Go's template syntax, by way of gotmpl, and the places where gotmpl parts from Go.

use std::sync::LazyLock;

use gotmpl::TemplateError;
use gotmpl::parse::{DefineNode, ListNode, Node, Parser};
use regex::Regex;

use super::ScanError;
use crate::text::secret::pattern;

const LARGEST: usize = 2 << 20;
/// gotmpl limits nesting, except in a chain of `else if`, where it would overflow the stack.
const MOST_ELSE_IFS: usize = 250;

pub type Tree = (ListNode, Vec<DefineNode>);

pub fn parse(text: &str, left: &str, right: &str) -> Result<Tree, ScanError> {
    static ELSE_IF: LazyLock<Regex> = LazyLock::new(|| pattern(r"else\s+(if|with)"));
    if text.len() > LARGEST || ELSE_IF.find_iter(text).count() > MOST_ELSE_IFS {
        return Err(unread("it is too large"));
    }
    let parse = |text: &str| Parser::new(text, left, right)?.parse();
    let tree =
        parse(text).map_err(|error| match (explain(error), unclosed(text, left, right)) {
            (ScanError::Syntax { line: noticed, .. }, Some(line)) if line < noticed => {
                let message = "an action, or a string in it, is never closed".to_owned();
                ScanError::Syntax { line, message }
            }
            (error, _) => error,
        })?;

    // gotmpl lets the end of the text close a block, and stops at a stray `end`. One more action
    // shows both: it lands inside the block, or is never reached.
    let followed_by = |action: &str| parse(&format!("{text}\n{left} {action} {right}"));
    let Ok((probed, _)) = followed_by("0") else { return Err(unread("its delimiters are odd")) };
    let (line, message) = match probed.nodes.last() {
        Some(Node::Action(action)) if action.pos.offset > text.len() => return Ok(tree),
        _ if followed_by(")").is_ok() => (last_line(&tree.0), "an `end` or `else` has no block"),
        _ => (last_line(&tree.0), "a block has no `end`"),
    };
    Err(ScanError::Syntax { line, message: message.to_owned() })
}

/// The line of the first action that is left open. gotmpl reads on, and fails at a later one.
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

/// The line at which the outermost level was last seen.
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
        TemplateError::Parse { line: 0, .. } => unread("it is nested too deeply"),
        // Go allows a pipe with nothing after it, and a declaration in parentheses.
        TemplateError::Parse { line, message, .. }
            if message == "empty command" || message.contains("RightParen, got Declare") =>
        {
            unread(&format!("line {line} has an action that is empty or unusual"))
        }
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            // What follows would quote the template.
            let message = message.split(" (").next().unwrap_or_default();
            ScanError::Syntax { line, message: message.to_owned() }
        }
        _ => unread("it could not be parsed"),
    }
}
