//! Input variables. The last value wins: default, `NOMAD_VAR_*`, variable files, `--var`.

use std::collections::BTreeMap;

use hcl::edit::expr::Expression;
use hcl::edit::parser::parse_expr;
use hcl::edit::structure::{Attribute, Block, Body};
use itertools::Itertools;

use super::eval::Evaluator;
use super::eval::convert::{self, Type};
use super::privacy::Place;
use super::problem::{Outcome, Problem, ProblemKind};
use super::span::Span;
use super::tree::{Node, Value};
use super::{Inputs, json, parse};
use crate::text::near::nearest;

struct Variable<'a> {
    declaration: Span,
    kind: Option<Type>,
    value: Option<Node>,
    validations: Vec<&'a Block>,
}

type Variables<'a> = BTreeMap<&'a str, Variable<'a>>;

/// What a command needs besides the job's file, to read the job as nclu did.
#[derive(Clone, Debug, Default)]
pub struct NeededInputs {
    /// The variable files that set one of the job's variables.
    pub files: Vec<String>,
    /// Whether those files also set variables of other jobs.
    pub are_files_shared: bool,
    /// The variables that `--var` sets, or that have no value.
    pub names: Vec<String>,
    pub has_variables: bool,
}

/// Gives the evaluator a value for each variable.
pub fn define(body: &Body, inputs: &Inputs, evaluator: &mut Evaluator) -> NeededInputs {
    let mut variables = declarations(body, evaluator);
    let mut needed = NeededInputs { has_variables: !variables.is_empty(), ..Default::default() };
    for (name, text) in &inputs.environment {
        if let Some(variable) = variables.get_mut(name.as_str()) {
            variable.assign(name, variable.read(name, text), evaluator);
        }
    }
    let mut given = Vec::new();
    for (file, text) in &inputs.var_files {
        match read_file(file, text, evaluator) {
            Ok(values) => {
                let others = values.iter().filter(|(name, _)| {
                    !variables.contains_key(name.as_str()) && inputs.shared.contains(name)
                });
                let others = others.count();
                if others < values.len() {
                    needed.files.push(file.clone());
                    needed.are_files_shared |= others > 0;
                }
                given.extend(values);
            }
            Err(problem) => {
                needed.files.push(file.clone());
                // The invalid file may have been meant to set any variable.
                let unknown = Node::new(Value::Unknown, &problem.span);
                variables.values_mut().for_each(|variable| variable.value = Some(unknown.clone()));
                evaluator.report(problem);
            }
        }
    }
    for (name, text) in &inputs.vars {
        let unused = || Ok(Node::new(Value::Null, &evaluator.file.at(0..0)));
        let value = variables.get(name.as_str()).map_or_else(unused, |v| v.read(name, text));
        given.push((name.clone(), evaluator.or_unknown(value)));
    }
    for (name, value) in given {
        let meant = nearest(&name, variables.keys().copied());
        match variables.get_mut(name.as_str()) {
            Some(variable) => variable.assign(&name, Ok(value), evaluator),
            None if inputs.shared.contains(&name) => {}
            None => {
                let message =
                    format!("\"{name}\" is given a value, but the job declares no such variable");
                let help = meant.map_or("remove the value, or declare the variable".into(), |m| {
                    format!("did you mean \"{m}\"?")
                });
                evaluator.report(Problem::invalid(&value.span, message).help(help));
            }
        }
    }
    for (name, variable) in &variables {
        if variable.value.is_none() || inputs.vars.iter().any(|(given, _)| given == name) {
            needed.names.push((*name).to_owned());
        }
        let value = variable.value.clone().ok_or_else(|| {
            let message = format!("variable \"{name}\" has no value");
            let help = format!(
                "pass --var {name}=… or --var-file, set NOMAD_VAR_{name}, or give the variable a \
                    default"
            );
            Problem::new(ProblemKind::UnsetVariable, &variable.declaration, message).help(help)
        });
        let value = evaluator.or_unknown(value);
        evaluator.variables.insert((*name).to_owned(), value);
        variable.validate(name, evaluator);
    }
    needed
}

/// The names of a job file's variables. If the file does not parse, any word may be such a name.
pub fn declared(bytes: &[u8]) -> Vec<String> {
    match parse::parse("", bytes, Place::Private) {
        Ok((body, file)) => {
            let variables = declarations(&body, &mut Evaluator::new(&file, None));
            variables.into_keys().map(String::from).collect()
        }
        Err(_) => {
            let ends_word = |c: char| !c.is_alphanumeric() && !"_-".contains(c);
            String::from_utf8_lossy(bytes).split(ends_word).unique().map(String::from).collect()
        }
    }
}

fn declarations<'a>(body: &'a Body, evaluator: &mut Evaluator) -> Variables<'a> {
    let file = evaluator.file.clone();
    let short = body.get_blocks("variables").flat_map(|block| block.body.attributes());
    let short = short.map(|item| (item.key.as_str(), file.of(&item.key), Some(&item.value), None));
    let long = body.get_blocks("variable").filter_map(|block| {
        let default = block.body.get_attribute("default").map(|default| &default.value);
        Some((block.labels.first()?.as_str(), file.of(block), default, Some(&block.body)))
    });
    let mut variables = Variables::new();
    for (name, declaration, default, body) in short.chain(long) {
        if variables.contains_key(name) {
            let message = format!("variable \"{name}\" is declared twice");
            let help = "remove one of the two declarations";
            evaluator.report(Problem::invalid(&declaration, message).help(help));
        }
        let validations = body.iter().flat_map(|body| body.get_blocks("validation")).collect();
        let kind = body.and_then(|body| declared_type(body, evaluator));
        let mut variable = Variable { declaration, kind, value: None, validations };
        if let Some(default) = default {
            variable.assign(name, constant(default, &file), evaluator);
            let implied = variable.value.as_ref().map(|default| Type::implied(&default.value));
            variable.kind = variable.kind.or(implied);
        }
        variables.insert(name, variable);
    }
    variables
}

fn declared_type(body: &Body, evaluator: &mut Evaluator) -> Option<Type> {
    const KEYS: [&str; 3] = ["type", "default", "description"];
    for key in body.attributes().map(|item| &item.key).filter(|key| !KEYS.contains(&key.as_str())) {
        let message = format!("a variable has no \"{}\"", key.as_str());
        let help = format!("remove {} from the variable block", key.as_str());
        let problem = Problem::invalid(&evaluator.file.of(key), message).help(help);
        evaluator.report(problem.meant(nearest(key.as_str(), KEYS)));
    }
    let written = &body.get_attribute("type")?.value;
    Type::declared(written).or_else(|| {
        let help = "write a type without quotes, such as string, number, bool or list(string)";
        evaluator
            .report(Problem::invalid(&evaluator.file.of(written), "this is not a type").help(help));
        Some(Type::Any)
    })
}

fn constant(expression: &Expression, file: &Span) -> Outcome<Node> {
    Evaluator::new(file, None).evaluate(expression)
}

fn read_file(name: &str, bytes: &[u8], evaluator: &mut Evaluator) -> Outcome<Vec<(String, Node)>> {
    let text = &*String::from_utf8_lossy(bytes);
    if json::is_json(text) {
        let values = json::parse(name, text, Place::Private)?;
        return Ok(values.entries().map(|(key, node)| (key.clone(), node.clone())).collect());
    }
    let (body, file) = parse::parse(name, bytes, Place::Private)?;
    if let Some(block) = body.blocks().next() {
        return Err(Problem::invalid(&file.of(block), "a variable file holds only `name = value`"));
    }
    let value = |item: &Attribute| {
        let value = evaluator.or_unknown(constant(&item.value, &file));
        (item.key.to_string(), Node { span: file.of(item), ..value })
    };
    Ok(body.attributes().map(value).collect())
}

impl Variable<'_> {
    /// A value from a flag or the environment is plain text, unless the variable's type needs HCL.
    fn read(&self, name: &str, text: &str) -> Outcome<Node> {
        if matches!(self.kind, None | Some(Type::Text | Type::Number)) {
            return Ok(Node::new(text, &self.declaration));
        }
        let parsed = parse_expr(text.trim()).ok();
        let node =
            parsed.and_then(|e| constant(&e, &Span::of_private_file(name, text.trim())).ok());
        node.map(|node| Node::from_json(node.to_json(), &self.declaration)).ok_or_else(|| {
            Problem::invalid(
                &self.declaration,
                format!("the value given for \"{name}\" is not valid HCL"),
            )
            .help(
                "write a list as [\"a\", \"b\"] and a map as {a = \"b\"}. Quote the value for the \
                    shell",
            )
        })
    }

    fn assign(&mut self, name: &str, value: Outcome<Node>, evaluator: &mut Evaluator) {
        let converted = value.and_then(|node| {
            let wrong = |why| {
                Problem::invalid(&node.span, format!("the value of variable \"{name}\" {why}"))
            };
            self.kind.as_ref().unwrap_or(&Type::Any).convert(&node).map_err(wrong)
        });
        self.value = Some(evaluator.or_unknown(converted));
    }

    fn validate(&self, name: &str, evaluator: &mut Evaluator) {
        for validation in &self.validations {
            let Some(condition) = validation.body.get_attribute("condition") else { continue };
            let verdict = evaluator.evaluate(&condition.value);
            if convert::flag(&evaluator.or_unknown(verdict)) == Ok(false) {
                let message = format!("the value of variable \"{name}\" fails its validation");
                let mut problem = Problem::invalid(&evaluator.file.of(condition), message);
                let advice = validation.body.get_attribute("error_message");
                problem.help = advice.and_then(|advice| advice.value.as_str()).map(str::to_owned);
                evaluator.report(problem);
            }
        }
    }
}
