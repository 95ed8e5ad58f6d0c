//! Names and the steps after them: variables, locals, iterators, and run-time names.

use hcl::edit::expr::{Expression, TraversalOperator};
use hcl::edit::structure::Attribute;
use hcl::edit::{Decorated, Span as _};

use super::{Evaluator, Local, convert};
use crate::parse::job::problem::{Outcome, Problem};
use crate::parse::job::span::Span;
use crate::parse::job::tree::{Node, Value};
use crate::text::near::nearest;

type Step = Decorated<TraversalOperator>;

impl<'a> Evaluator<'a> {
    /// The variables and locals, with their values.
    pub fn named(&self) -> impl Iterator<Item = (&str, &Node)> {
        let locals = self.locals.iter().filter_map(|(name, local)| match local {
            Local::Done(node) => Some((*name, node)),
            _ => None,
        });
        self.variables.iter().map(|(name, node)| (name.as_str(), node)).chain(locals)
    }

    /// Locals may use each other in any order. An invalid local is an error even if it is unused.
    pub fn define_locals(&mut self, locals: &[&'a Attribute]) {
        for local in locals {
            self.locals.insert(local.key.as_str(), Local::Waiting(&local.value));
        }
        for local in locals {
            let outcome = self.local(local.key.as_str(), &self.file.of(&local.key));
            self.or_unknown(outcome);
        }
    }

    fn local(&mut self, name: &str, span: &Span) -> Outcome<Node> {
        let (name, expression) = match self.locals.get_key_value(name) {
            Some((_, Local::Done(node))) => return Ok(node.clone()),
            Some((name, Local::Waiting(expression))) => (*name, *expression),
            Some(_) => {
                return Err(Problem::invalid(span, format!("local.{name} depends on itself")));
            }
            None => return Err(undeclared("local", name, self.locals.keys().copied(), span)),
        };
        self.locals.insert(name, Local::Evaluating);
        let iterators = std::mem::take(&mut self.iterators);
        let outcome = self.evaluate(expression);
        self.iterators = iterators;
        let node = self.or_unknown(outcome);
        self.locals.insert(name, Local::Done(node.clone()));
        Ok(node)
    }

    pub(super) fn traverse(
        &mut self,
        root: &Expression,
        steps: &[Step],
        span: &Span,
    ) -> Outcome<Node> {
        let Expression::Variable(name) = root else {
            let node = self.evaluate(root)?;
            return self.walk(&node, steps, span);
        };
        if let Some((_, node)) = self.iterators.iter().rfind(|(bound, _)| bound == name.as_str()) {
            let node = node.clone();
            self.spend(super::cost(&node, 0), span)?;
            return self.walk(&node, steps, span);
        }
        if self.read_file.is_none() {
            let problem = Problem::invalid(span, "a variable's value cannot refer to a name");
            return Err(problem
                .help("quote the value if it is text, or compute the value in a `locals` block"));
        }
        if !matches!(name.as_str(), "var" | "local") {
            return Ok(Node::new(self.run_time_name(root, steps), span));
        }
        let key = steps.first().map(|step| self.key(step, span)).transpose()?;
        let Some(key) = key.as_ref().filter(|key| key.is_known()).and_then(Node::as_text) else {
            return Ok(Node::new(Value::Unknown, span));
        };
        let node = match (name.as_str(), self.variables.get(key)) {
            ("local", _) => self.local(key, span)?,
            (_, Some(node)) => node.clone(),
            _ => {
                return Err(undeclared(
                    "var",
                    key,
                    self.variables.keys().map(String::as_str),
                    span,
                ));
            }
        };
        self.spend(super::cost(&node, 0), span)?;
        self.walk(&node, &steps[1..], span)
    }

    /// Any other name is left for the client to fill in, as the text `${name}`.
    fn run_time_name(&self, root: &Expression, steps: &[Step]) -> String {
        let root = root.span().unwrap_or_default();
        let end = steps.last().and_then(|step| step.span()).map_or(root.end, |step| step.end);
        let text = self.file.text();
        let opened = text[..root.start].trim_end_matches(' ');
        if !opened.ends_with("${") {
            return format!("${{{}}}", &text[root.start..end]);
        }
        // Nomad keeps the spaces inside the braces, and repeats a `}` that follows them.
        let after = text[end..].bytes().zip(end..).skip(1).take(16);
        let braces = after.take_while(|(c, _)| b" }".contains(c)).filter(|(c, _)| *c == b'}');
        let tail: String = braces.map(|(_, at)| &text[end..at]).collect();
        format!("${{{}{tail}}}", &text[opened.len()..end])
    }

    fn key(&mut self, step: &Step, span: &Span) -> Outcome<Node> {
        Ok(match step.value() {
            TraversalOperator::GetAttr(name) => Node::new(name.as_str(), span),
            TraversalOperator::LegacyIndex(index) => Node::new(*index.value() as f64, span),
            TraversalOperator::Index(index) => self.evaluate(index)?,
            _ => Node::new(Value::Unknown, span),
        })
    }

    fn walk(&mut self, mut node: &Node, mut steps: &[Step], span: &Span) -> Outcome<Node> {
        use TraversalOperator::{AttrSplat, FullSplat, Index};
        while let [step, rest @ ..] = steps {
            let reach = match step.value() {
                _ if node.value == Value::Unknown => break,
                FullSplat(_) => rest.len(),
                AttrSplat(_) => rest.iter().take_while(|s| !matches!(s.value(), Index(_))).count(),
                _ => {
                    let key = self.key(step, span)?;
                    if !key.is_known() {
                        return Ok(Node::new(Value::Unknown, span));
                    }
                    node = element(node, &key).map_err(|why| Problem::invalid(span, why))?;
                    steps = rest;
                    continue;
                }
            };
            // Each splat goes one call deeper, so their number counts against the depth.
            self.spend(
                if steps.len() < super::MAX_DEPTH { super::NODE_COST } else { super::BUDGET },
                span,
            )?;
            let items = match &node.value {
                Value::Null => &[],
                _ => convert::list(node).unwrap_or(std::slice::from_ref(node)),
            };
            let each = items.iter().map(|item| self.walk(item, &rest[..reach], span));
            let list = Node::new(each.collect::<Outcome<Vec<_>>>()?, span);
            return self.walk(&list, &rest[reach..], span);
        }
        Ok(node.clone())
    }
}

pub(super) fn element<'n>(collection: &'n Node, key: &Node) -> Result<&'n Node, String> {
    let found = match &collection.value {
        Value::Map(map) => convert::text(key).ok().and_then(|key| map.get(&key)),
        Value::List(items) => {
            convert::integer(key).ok().and_then(|at| items.get(usize::try_from(at).ok()?))
        }
        other => return Err(format!("{} has no keys or elements", convert::describe(other))),
    };
    found.ok_or_else(|| "there is no such key or element".to_owned())
}

fn undeclared<'n>(
    root: &str,
    name: &str,
    declared: impl Iterator<Item = &'n str>,
    span: &Span,
) -> Box<Problem> {
    let written = format!("{root}.{name}");
    let place = span.find(&written);
    let problem =
        Problem::invalid(place.as_ref().unwrap_or(span), format!("{written} is not declared"));
    let meant =
        nearest(name, declared).filter(|_| place.is_some()).map(|name| format!("{root}.{name}"));
    let help = match root {
        "var" => format!("declare the variable above the job: variable \"{name}\" {{}}"),
        _ => format!("define {name} in a `locals` block above the job"),
    };
    problem.help(help).meant(meant.as_deref())
}
