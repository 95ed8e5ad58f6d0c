//! The form of the `variable`, `variables` and `locals` blocks. Their values are read elsewhere.

use hcl::edit::structure::{Block, Body};
use hcl::edit::{Decorated, Ident};

use super::problem::{Outcome, Problem};
use super::span::Span;
use crate::text::near::nearest;

pub fn problems(body: &Body, file: &Span) -> Vec<Problem> {
    let check = |block: &Block| match block.ident.as_str() {
        "variable" => variable(block, file),
        "variables" | "locals" => unnamed(block, file),
        _ => Ok(()),
    };
    body.blocks().filter_map(|block| check(block).err()).map(|problem| *problem).collect()
}

fn unnamed(block: &Block, file: &Span) -> Outcome<()> {
    let key = block.ident.as_str();
    if !block.labels.is_empty() {
        let message = format!("a {key} block takes no name before its `{{`");
        return Err(Problem::invalid(&file.of(block), message).help(format!("write `{key} {{`")));
    }
    block.body.blocks().next().map_or(Ok(()), |inner| {
        let name = inner.ident.as_str();
        Err(Problem::invalid(&file.of(inner), format!("\"{name}\" must be a value, not a block"))
            .help(format!("write `{name} = …`, or move the block out of the {key} block")))
    })
}

fn variable(block: &Block, file: &Span) -> Outcome<()> {
    let name = match block.labels.as_slice() {
        [name] if Ident::try_new(name.as_str()).is_ok() => name.as_str(),
        _ => {
            return Err(Problem::invalid(&file.of(block), "a variable block needs one valid name")
                .help(
                    "write `variable \"NAME\" {`, with letters, digits, `_` and `-` in the name",
                ));
        }
    };
    block.body.blocks().try_for_each(|inner| match inner.ident.as_str() {
        "validation" => validation(inner, name, file),
        key => Err(unknown(&inner.ident, "variable", file)
            .help("remove the block. The only block in a variable is validation")
            .meant(nearest(key, ["validation"]))),
    })
}

fn validation(block: &Block, variable: &str, file: &Span) -> Outcome<()> {
    const KEYS: [&str; 2] = ["condition", "error_message"];
    unnamed(block, file)?;
    let mut keys = block.body.attributes().map(|item| &item.key);
    if let Some(key) = keys.find(|key| !KEYS.contains(&key.as_str())) {
        return Err(unknown(key, "validation", file).meant(nearest(key.as_str(), KEYS)));
    }
    let [Some(condition), Some(message)] = KEYS.map(|key| block.body.get_attribute(key)) else {
        let message = "a validation block needs \"condition\" and \"error_message\"";
        return Err(Problem::invalid(&file.of(block), message).help("add the missing key"));
    };
    let written = file.of(&condition.value);
    if !written.text().contains("var") || !written.text().contains(variable) {
        let problem = Problem::invalid(&written, "the condition does not test its variable");
        return Err(problem.help(format!("use var.{variable} in the condition")));
    }
    let is_sentence =
        |text: &str| !text.starts_with(char::is_lowercase) && text.ends_with(['.', '?', '!']);
    match message.value.as_str().is_none_or(is_sentence) {
        true => Ok(()),
        false => Err(Problem::invalid(&file.of(message), "error_message is not a full sentence")
            .help("start the message with a capital letter, and end the message with a full stop")),
    }
}

fn unknown(key: &Decorated<Ident>, parent: &str, file: &Span) -> Box<Problem> {
    Problem::invalid(&file.of(key), format!("a {parent} has no \"{}\"", key.as_str()))
}
