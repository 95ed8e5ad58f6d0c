//! Follows values through a parsed template to the calls that make queries.

use std::collections::{BTreeMap, BTreeSet};

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, Number, PipeNode};
use itertools::Itertools;

use super::parse::Tree;
use super::value::Value;
use super::{
    Argument, Function, Prints, Query, Scan, ScanError, SecretFields, WrongCall, names, prints,
};

const MAX_QUERIES: usize = 2000;

type Walked<T> = Result<T, ScanError>;

pub fn scan(tree: &Tree, env: &dyn Fn(&str) -> Option<String>) -> Walked<Scan> {
    let (queries, wrong_calls, functions, variables, unknown_function) = Default::default();
    let conditional = false;
    let mut walk =
        Walk { env, queries, wrong_calls, functions, variables, conditional, unknown_function };
    let (main, named) = tree;
    for body in std::iter::once(main).chain(named.iter().map(|define| &define.body)) {
        walk.variables = vec![("$", Value::unknown("$")), (".", Value::unknown("."))];
        walk.list(body)?;
        walk.conditional = true;
    }
    if let Some(error) = walk.unknown_function {
        return Ok(Scan { error: Some(error), has_unknown_function: true, ..Scan::default() });
    }
    let mut queries = walk.queries;
    spread_guards(&mut queries);
    queries.sort_by_key(|query| query.line);
    Ok(Scan {
        queries,
        wrong_calls: walk.wrong_calls,
        functions: walk.functions,
        ..Scan::default()
    })
}

/// Marks guarded queries as optional, such as `key "a"` inside `if keyExists "a"`.
fn spread_guards(queries: &mut [Query]) {
    let guards: Vec<_> = queries.iter().filter(|query| query.optional).cloned().collect();
    for query in queries.iter_mut().filter(|query| query.conditional) {
        let tested_by = match query.function {
            Function::Key => Function::KeyExists,
            Function::NomadVar => Function::NomadVarExists,
            same => same,
        };
        query.optional |= guards
            .iter()
            .any(|guard| guard.function == tested_by && guard.argument == query.argument);
    }
}

struct Walk<'a> {
    env: &'a dyn Fn(&str) -> Option<String>,
    queries: Vec<Query>,
    wrong_calls: Vec<WrongCall>,
    functions: BTreeMap<String, usize>,
    /// Innermost last. The dot is scoped like a variable, so it is stored here too.
    variables: Vec<(&'a str, Value)>,
    conditional: bool,
    /// The first call of a function that does not exist.
    unknown_function: Option<ScanError>,
}

impl<'a> Walk<'a> {
    fn list(&mut self, list: &'a ListNode) -> Walked<()> {
        for node in &list.nodes {
            match node {
                Node::Action(action) => drop(self.pipe(&action.pipe)?),
                Node::Template(call) => drop(call.pipe.as_ref().map(|p| self.pipe(p)).transpose()?),
                Node::If(block) | Node::Range(block) | Node::With(block) => {
                    self.block(node, block)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn block(&mut self, kind: &Node, block: &'a BranchNode) -> Walked<()> {
        let (outer, was_conditional) = (self.variables.len(), self.conditional);
        let tested = self.pipe(&block.pipe)?;
        // `with` without `else` is not a guard: templates use it to take the first instance.
        if matches!(kind, Node::If(_)) || block.else_body.is_some() {
            self.mark_optional(&tested.queries);
        }
        let waits = tested.queries.iter().any(|&at| self.queries[at].function.blocks());
        let declared = self.variables.len();
        self.conditional |= !(waits && matches!(kind, Node::With(_)));
        match kind {
            Node::With(_) => self.variables.push((".", tested)),
            Node::Range(_) => {
                if let Some(&at) = tested.queries.last().filter(|_| prints::is_bare(&block.pipe)) {
                    self.queries[at].prints = prints::of(block);
                }
                let elements = block.pipe.decl.iter().map(|name| name.as_str()).chain(["."]);
                self.variables.extend(elements.map(|name| (name, Value::unknown(name))));
            }
            _ => {}
        }
        self.list(&block.body)?;
        self.variables.truncate(declared);
        self.conditional = true;
        block.else_body.iter().try_for_each(|body| self.list(body))?;
        self.variables.truncate(outer);
        self.conditional = was_conditional;
        Ok(())
    }

    fn mark_optional(&mut self, queries: &BTreeSet<usize>) {
        for &at in queries {
            self.queries[at].optional |= !self.queries[at].function.blocks();
        }
    }

    fn pipe(&mut self, pipe: &'a PipeNode) -> Walked<Value> {
        let mut piped = None;
        for command in &pipe.commands {
            let Some((head, rest)) = command.args.split_first() else { continue };
            let mut arguments: Vec<_> = rest.iter().map(|a| self.expression(a)).try_collect()?;
            arguments.extend(piped);
            piped = Some(match head {
                Expr::Identifier(at, name) => self.call(name, &arguments, at.line)?,
                _ => self.expression(head)?,
            });
        }
        let value = piped.unwrap_or_else(|| Value::unknown(""));
        for name in &pipe.decl {
            if pipe.is_assign {
                // Which assignment holds depends on the branches taken.
                let variable = self.variable(name, pipe.pos.line)?;
                (variable.text, variable.result_of) = (Err(name.to_string()), None);
                variable.queries.extend(&value.queries);
            } else {
                self.variables.push((name, value.clone()));
            }
        }
        Ok(value)
    }

    fn variable(&mut self, name: &str, line: usize) -> Walked<&mut Value> {
        let found = self.variables.iter_mut().rfind(|(declared, _)| *declared == name);
        let undefined =
            || ScanError::Syntax { line, message: format!("undefined variable {name}") };
        found.map(|(_, value)| value).ok_or_else(undefined)
    }

    fn expression(&mut self, expression: &'a Expr) -> Walked<Value> {
        let line = expression.pos().line;
        Ok(match expression {
            Expr::String(_, text) => Value::new(Ok(text.to_string()), &format!("{text:?}")),
            Expr::Number(_, Number::Int(n)) => Value::new(Ok(n.to_string()), &n.to_string()),
            Expr::Number(..) | Expr::Bool(..) | Expr::Nil(_) => Value::unknown("…"),
            Expr::Dot(_) => self.variable(".", line)?.written_as("."),
            Expr::Field(_, path) => {
                let dot = self.variable(".", line)?.written_as("");
                self.field(&dot, path)
            }
            Expr::Variable(_, name, path) => {
                let value = self.variable(name, line)?.written_as(name);
                if path.is_empty() { value } else { self.field(&value, path) }
            }
            Expr::Identifier(_, name) => self.call(name, &[], line)?,
            Expr::Pipe(_, pipe) => self.pipe(pipe)?,
            Expr::Chain(_, inner, path) => {
                let value = self.expression(inner)?;
                self.field(&value, path)
            }
        })
    }

    fn field(&mut self, of: &Value, path: &[impl AsRef<str>]) -> Value {
        let path = path.iter().map(AsRef::as_ref).collect_vec();
        let read = match path[..] {
            ["Data", "data" | "metadata", ..] => Some(SecretFields::Nested),
            ["Data", _, ..] => Some(SecretFields::Flat),
            _ => None,
        };
        if let Some((at, read)) = of.result_of.zip(read) {
            let fields = &mut self.queries[at].fields;
            let is_mixed = fields.is_some_and(|earlier| earlier != read);
            *fields = Some(if is_mixed { SecretFields::Both } else { read });
        }
        Value::unknown(&format!("{}.{}", of.written, path.join(".")))
    }

    fn call(&mut self, name: &str, arguments: &[Value], line: usize) -> Walked<Value> {
        let (given, conditional) = (arguments.len(), self.conditional);
        if let Some(wanted) = names::argument_count(name).filter(|wanted| *wanted != given)
            && self.wrong_calls.len() < MAX_QUERIES
        {
            let function = name.to_owned();
            self.wrong_calls.push(WrongCall { function, line, wanted, given, conditional });
        }
        if name.starts_with("sprig_") || name == "executeTemplate" {
            self.functions.entry(name.to_owned()).or_insert(line);
        }
        let Some(function) = Function::named(name) else {
            let error = || Some(ScanError::Syntax { line, message: names::unknown(name)? });
            self.unknown_function = self.unknown_function.take().or_else(error);
            return Ok(Value::of_call(name, arguments, self.env));
        };
        if self.queries.len() == MAX_QUERIES {
            return Err(ScanError::Unread {
                reason: "the template makes too many queries".to_owned(),
            });
        }
        let (naming, separator) = naming_arguments(function, arguments);
        let texts: Result<Vec<_>, _> = naming.iter().map(|value| value.text.clone()).collect();
        self.queries.push(Query {
            function,
            argument: texts
                .map_or_else(Argument::Unresolved, |t| Argument::Resolved(t.join(separator))),
            written: naming.iter().map(|value| &value.written).join(" "),
            line,
            optional: matches!(
                function,
                Function::KeyOrDefault | Function::KeyExists | Function::NomadVarExists
            ),
            conditional: self.conditional,
            prints: Prints::Unknown,
            fields: None,
        });
        let result = Value::of_call(name, naming, self.env);
        let at = self.queries.len() - 1;
        Ok(Value { queries: BTreeSet::from([at]), result_of: Some(at), ..result })
    }
}

/// The arguments that make up the query, and what joins them. The others may be secret: a default
/// value, or data to write to Vault.
fn naming_arguments(function: Function, arguments: &[Value]) -> (&[Value], &'static str) {
    match function {
        Function::Service | Function::Connect => (arguments, "|"),
        Function::Services | Function::Nodes | Function::NomadServices => (arguments, ""),
        Function::NomadService => (&arguments[arguments.len().saturating_sub(1)..], ""),
        _ => (&arguments[..arguments.len().min(1)], ""),
    }
}
