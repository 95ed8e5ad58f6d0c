//! Evaluates HCL 2 expressions. A value that depends on an unknown value is unknown, never an
//! error.

mod arguments;
mod calls;
pub mod convert;
mod format;
mod functions;
mod names;
mod operators;
mod template;

use std::collections::BTreeMap;

use hcl::edit::expr::{Expression, ForExpr, Object, ObjectKey};

use super::problem::{Outcome, Problem, ProblemKind};
use super::releases::VersionedKey;
use super::span::Span;
use super::tree::{Entries, Node, Value};
use convert::Converted;

/// The approximate bytes of values that one job may compute. Real jobs need a thousandth of this.
const BUDGET: usize = 64 << 20;
const NODE_COST: usize = 128;
const MAX_DEPTH: usize = 200;

/// Returns the text of a file that `file()` names, or the reason why it cannot be read.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;

enum Local<'a> {
    Waiting(&'a Expression),
    Evaluating,
    Done(Node),
}

pub struct Evaluator<'a> {
    pub file: Span,
    pub variables: Entries,
    pub problems: Vec<Problem>,
    pub versioned_keys: Vec<VersionedKey>,
    /// `None` where only constants are allowed: in defaults and variable files.
    read_file: Option<ReadFile<'a>>,
    locals: BTreeMap<&'a str, Local<'a>>,
    iterators: Vec<(String, Node)>,
    spent: usize,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(file: &Span, read_file: Option<ReadFile<'a>>) -> Self {
        Self {
            file: file.clone(),
            variables: Entries::new(),
            problems: Vec::new(),
            versioned_keys: Vec::new(),
            read_file,
            locals: BTreeMap::new(),
            iterators: Vec::new(),
            spent: 0,
            depth: 0,
        }
    }

    pub fn report(&mut self, problem: Box<Problem>) {
        let stopped = |p: &Problem| p.kind == ProblemKind::Unsupported;
        if !(stopped(&problem) && self.problems.iter().any(stopped)) {
            self.problems.push(*problem);
        }
    }

    /// Reports a failure and continues with an unknown value, so that the rest is still checked.
    pub fn or_unknown(&mut self, outcome: Outcome<Node>) -> Node {
        outcome.unwrap_or_else(|problem| {
            let unknown = Node::new(Value::Unknown, &problem.span);
            self.report(problem);
            unknown
        })
    }

    pub fn evaluate(&mut self, expression: &Expression) -> Outcome<Node> {
        let span = self.file.of(expression);
        self.spend(if self.depth < MAX_DEPTH { NODE_COST } else { BUDGET }, &span)?;
        self.depth += 1;
        let outcome = self.dispatch(expression, &span);
        self.depth -= 1;
        let node = outcome?;
        self.spend(cost(&node, 0), &span)?;
        Ok(node)
    }

    pub fn spend(&mut self, cost: usize, span: &Span) -> Outcome<()> {
        self.spent = self.spent.saturating_add(cost);
        let message = "the job is too large or too deeply nested to evaluate beyond this point";
        match self.spent <= BUDGET {
            true => Ok(()),
            false => Err(Problem::new(ProblemKind::Unsupported, span, message)),
        }
    }

    fn dispatch(&mut self, expression: &Expression, span: &Span) -> Outcome<Node> {
        let value = match expression {
            Expression::Null(_) => Value::Null,
            Expression::Bool(flag) => Value::Bool(*flag.value()),
            Expression::Number(number) => number.as_f64().map_or(Value::Unknown, Value::Number),
            Expression::String(text) => text.as_str().into(),
            Expression::Array(items) => {
                items.iter().map(|item| self.evaluate(item)).collect::<Outcome<Vec<_>>>()?.into()
            }
            Expression::Object(object) => self.object(object)?,
            Expression::ForExpr(comprehension) => self.comprehension(comprehension)?,
            Expression::UnaryOp(operation) => self.unary(operation)?,
            Expression::BinaryOp(operation) => self.binary(operation)?,
            Expression::StringTemplate(template) => return self.quoted(template, span),
            Expression::HeredocTemplate(heredoc) => return self.heredoc(heredoc, span),
            Expression::Parenthesis(inner) => return self.evaluate(inner.inner()),
            Expression::Conditional(choice) => return self.conditional(choice),
            Expression::FuncCall(call) => return self.call(call, span),
            Expression::Variable(_) => return self.traverse(expression, &[], span),
            Expression::Traversal(path) => return self.traverse(&path.expr, &path.operators, span),
        };
        Ok(Node::new(value, span))
    }

    /// Evaluates to a plain value, or to `None` if it is unknown.
    fn known<T>(
        &mut self,
        expression: &Expression,
        convert: fn(&Node) -> Converted<T>,
    ) -> Outcome<Option<T>> {
        let node = self.evaluate(expression)?;
        let wrong = |why| Problem::invalid(&self.file.of(expression), format!("this {why}"));
        node.is_known().then(|| convert(&node).map_err(wrong)).transpose()
    }

    fn object(&mut self, object: &Object) -> Outcome<Value> {
        let mut entries = Entries::new();
        for (key, value) in object.iter() {
            // Plain keys come from the source text, because repeated keys were renamed for the
            // parser.
            let written = self.file.of(key);
            let name = match key {
                ObjectKey::Ident(_) => Some(written.text().to_owned()),
                ObjectKey::Expression(Expression::String(_))
                    if !written.text().contains(['\\', '{']) =>
                {
                    Some(written.text().trim_matches('"').to_owned())
                }
                ObjectKey::Expression(key) => self.known(key, convert::text)?,
            };
            let Some(name) = name else { return Ok(Value::Unknown) };
            entries.insert(name, self.evaluate(value.expr())?);
        }
        Ok(entries.into())
    }

    /// The keys and values of a collection, or `None` if it is unknown.
    pub fn pairs(&mut self, collection: &Expression) -> Outcome<Option<Vec<(Node, Node)>>> {
        let node = self.evaluate(collection)?;
        let keyed = |key: Value, item: Node| (item.derive(key), item);
        Ok(Some(match node.value {
            Value::Unknown => return Ok(None),
            Value::List(items) => {
                (0..).zip(items).map(|(at, v)| keyed(f64::from(at).into(), v)).collect()
            }
            Value::Set(items) => items.into_iter().map(|item| (item.clone(), item)).collect(),
            Value::Map(map) => map.into_iter().map(|(key, item)| keyed(key.into(), item)).collect(),
            other => {
                let message = format!("cannot iterate over {}", convert::describe(&other));
                return Err(Problem::invalid(&self.file.of(collection), message));
            }
        }))
    }

    /// Runs `body` with some names bound.
    pub fn with<'n, T>(
        &mut self,
        names: impl IntoIterator<Item = (&'n str, Node)>,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outside = self.iterators.len();
        self.iterators.extend(names.into_iter().map(|(name, node)| (name.to_owned(), node)));
        let result = body(self);
        self.iterators.truncate(outside);
        result
    }

    fn comprehension(&mut self, each: &ForExpr) -> Outcome<Value> {
        let Some(pairs) = self.pairs(&each.intro.collection_expr)? else {
            return Ok(Value::Unknown);
        };
        let key_name = each.intro.key_var.as_ref().map_or("", |name| name.as_str());
        let mut list = Vec::new();
        let mut map = Node::new(Entries::new(), &self.file);
        for (key, value) in pairs {
            let names = [(key_name, key), (each.intro.value_var.as_str(), value)];
            let known = self.with(names, |this| -> Outcome<bool> {
                let wanted = each.cond.as_ref().map(|cond| this.known(&cond.expr, convert::flag));
                if let Some(verdict @ (None | Some(false))) = wanted.transpose()? {
                    return Ok(verdict.is_some());
                }
                let item = this.evaluate(&each.value_expr)?;
                let Some(key) = &each.key_expr else {
                    list.push(item);
                    return Ok(true);
                };
                match this.known(key, convert::text)? {
                    None => return Ok(false),
                    Some(name) if each.grouping => map.push(&name, item),
                    Some(name) if map.get(&name).is_none() => map.insert(&name, item),
                    Some(_) => {
                        return Err(Problem::invalid(
                            &this.file.of(key),
                            "two items give the same key",
                        ));
                    }
                }
                Ok(true)
            })?;
            if !known {
                return Ok(Value::Unknown);
            }
        }
        Ok(if each.key_expr.is_some() { map.value } else { list.into() })
    }
}

pub fn cost(node: &Node, depth: usize) -> usize {
    let keys: usize = node.entries().map(|(key, _)| key.len()).sum();
    let own = if depth < MAX_DEPTH {
        NODE_COST + keys + node.as_text().map_or(0, str::len)
    } else {
        BUDGET
    };
    node.children().fold(own, |sum, child| sum.saturating_add(cost(child, depth + 1)))
}
