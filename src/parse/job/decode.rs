//! Blocks and attributes to the API's fields, by the schema.

use hcl::edit::Ident;
use hcl::edit::expr::Expression;
use hcl::edit::structure::{Attribute, Block, Body, Structure};
use itertools::Itertools;

use super::eval::Evaluator;
use super::eval::convert::Type;
use super::parse::HCL1_HELP;
use super::problem::{Outcome, Problem, ProblemKind};
use super::schema::{self, Field, Kind, Shape};
use super::span::Span;
use super::tree::{Entries, Node, Value};
use crate::text::near::nearest;

/// One block, as written or as one round of a `dynamic` block.
struct Instance<'b> {
    labels: Vec<Node>,
    body: &'b Body,
    span: Span,
}

impl Evaluator<'_> {
    pub fn decode(&mut self, name: &str, body: &Body, shape: &'static Shape, span: &Span) -> Node {
        let mut node = Node::new(Entries::new(), span);
        for item in body.iter() {
            let outcome = match item {
                Structure::Attribute(attribute) => {
                    self.attribute(attribute, name, shape, &mut node)
                }
                Structure::Block(block) => self.block(block, name, shape, &mut node),
            };
            outcome.unwrap_or_else(|problem| self.report(problem));
        }
        if let Some(key) = shape.required.filter(|key| !body.has_attribute(key)) {
            self.report(Problem::invalid(span, format!("a {name} block needs \"{key}\"")));
        }
        node
    }

    fn attribute(
        &mut self,
        attribute: &Attribute,
        parent: &str,
        shape: &'static Shape,
        node: &mut Node,
    ) -> Outcome<()> {
        let span = self.file.of(attribute);
        let (key, field, kind) =
            field(attribute.key.as_str(), &self.file.of(&attribute.key), parent, shape)?;
        if !kind.takes_value() {
            node.insert(field, Node::new(Value::Unknown, &span));
            let mut problem = Problem::invalid(
                &span,
                format!("\"{key}\" is a block, and only HCL 1 lets a block have `=`"),
            )
            .help(format!("write `{key} {{`. {HCL1_HELP}"));
            problem.replacement = span
                .text()
                .lines()
                .next()
                .filter(|line| line.ends_with('{'))
                .map(|_| key.to_owned());
            return Err(problem);
        }
        if node.get(field).is_some() {
            return Err(repeated(key, parent, &span));
        }
        let value = self.typed(attribute, &value_type(kind));
        if value.value != Value::Null {
            node.insert(field, value);
        }
        Ok(())
    }

    fn typed(&mut self, attribute: &Attribute, wanted: &Type) -> Node {
        let span = self.file.of(attribute);
        let wrong = |why| Problem::invalid(&span, format!("\"{}\" {why}", attribute.key.as_str()));
        let value = self.evaluate(&attribute.value).and_then(|v| wanted.convert(&v).map_err(wrong));
        let value = self.or_unknown(value);
        // A failure leaves the same trace in a text as any other unknown value.
        Node { span, ..wanted.convert(&value).unwrap_or(value) }
    }

    fn block(
        &mut self,
        block: &Block,
        parent: &str,
        shape: &'static Shape,
        node: &mut Node,
    ) -> Outcome<()> {
        let span = self.file.of(block);
        let generated = block.labels.first().filter(|_| block.has_ident("dynamic"));
        let field = match generated {
            Some(label) => field(label.as_str(), &self.file.of(label), parent, shape)?,
            None => field(block.ident.as_str(), &self.file.of(&block.ident), parent, shape)?,
        };
        if !field.2.takes_block() {
            return Err(Problem::invalid(&span, format!("\"{}\" is not a block", field.0))
                .help(format!("write `{} = …`", field.0)));
        }
        if generated.is_some() {
            let outcome = self.dynamic(block, field, parent, node);
            if !matches!(outcome, Ok(true)) {
                place(node, field, None, Node::new(Value::Unknown, &span));
            }
            return outcome.map(drop);
        }
        let labels = block.labels.iter().map(|label| Node::new(label.as_str(), &span)).collect();
        self.instance(Instance { labels, body: &block.body, span }, field, parent, node)
    }

    /// Returns whether it is known which blocks there are.
    fn dynamic(
        &mut self,
        block: &Block,
        field: Field,
        parent: &str,
        node: &mut Node,
    ) -> Outcome<bool> {
        let span = self.file.of(block);
        let value = |key| block.body.get_attribute(key).map(|attribute| &attribute.value);
        let (Some(collection), Ok(content)) =
            (value("for_each"), block.body.get_blocks("content").exactly_one())
        else {
            return Err(Problem::invalid(
                &span,
                "a dynamic block needs for_each and one content block",
            ));
        };
        let iterator =
            value("iterator").and_then(Expression::as_variable).map_or(field.0, Ident::as_str);
        let Some(pairs) = self.pairs(collection)? else { return Ok(false) };
        for (key, item) in pairs {
            self.spend(1024, &span)?;
            let round = Entries::from([("key".into(), key), ("value".into(), item)]);
            self.with([(iterator, Node::new(round, &span))], |this| {
                let written = block.body.get_attribute("labels");
                let labels = written.map(|labels| this.typed(labels, &value_type(Kind::Texts)));
                let labels = match labels {
                    Some(unknown) if unknown.value == Value::Unknown => {
                        vec![unknown.derive(super::UNKNOWN)]
                    }
                    labels => labels.iter().flat_map(Node::items).cloned().collect(),
                };
                this.instance(
                    Instance { labels, body: &content.body, span: span.clone() },
                    field,
                    parent,
                    node,
                )
            })?;
        }
        Ok(true)
    }

    fn instance(
        &mut self,
        block: Instance,
        field: Field,
        parent: &str,
        node: &mut Node,
    ) -> Outcome<()> {
        let (key, name, kind) = field;
        let label = kind.shape().and_then(|shape| shape.label);
        if block.labels.len() != usize::from(label.is_some()) {
            let wanted = if label.is_some() { "one name" } else { "no name" };
            place(node, field, None, Node::new(Value::Unknown, &block.span));
            return Err(Problem::invalid(
                &block.span,
                format!("a {key} block takes {wanted} before its `{{`"),
            ));
        }
        let repeats =
            matches!(kind, Kind::Blocks(_) | Kind::Keyed(_)) || (parent, key) == ("group", "vault");
        if !repeats && node.get(name).is_some_and(|first| first.value != Value::Unknown) {
            return Err(repeated(key, parent, &block.span));
        }
        let mut value = match (kind.shape(), kind) {
            (Some(shape), _) => self.decode(key, block.body, shape, &block.span),
            (None, Kind::FreeBlock) => self.open(block.body, &Type::Any, &block.span),
            (None, Kind::ListsBlock) => {
                self.open(block.body, &value_type(Kind::Texts), &block.span)
            }
            (None, _) => self.open(block.body, &Type::Text, &block.span),
        };
        if let Some((label, name)) = label.zip(block.labels.first()) {
            value.insert(label, name.clone());
        }
        place(node, field, block.labels.first().and_then(Node::as_text), value);
        Ok(())
    }

    /// A block with keys of the user's choice. In it, blocks and literal maps become lists of maps.
    fn open(&mut self, body: &Body, values: &Type, span: &Span) -> Node {
        let mut node = Node::new(Entries::new(), span);
        let listed = |node: Node| node.derive(vec![node.clone()]);
        for attribute in body.attributes() {
            let value = self.typed(attribute, values);
            let is_map = attribute.value.is_object() && value.as_map().is_some();
            node.insert(attribute.key.as_str(), if is_map { listed(value) } else { value });
        }
        for block in body.blocks() {
            let span = self.file.of(block);
            if *values != Type::Any {
                let message = format!("\"{}\" must be a value, not a block", block.ident.as_str());
                self.report(Problem::invalid(&span, message));
            } else if let Err(problem) = self.spend(1024 << block.labels.len().min(20), &span) {
                self.report(problem);
            } else {
                let nest = |inner, label: &str| {
                    Node::new(Entries::from([(label.into(), listed(inner))]), &span)
                };
                let inner = self.open(&block.body, values, &span);
                node.push(
                    block.ident.as_str(),
                    block.labels.iter().map(|l| l.as_str()).rfold(inner, nest),
                );
            }
        }
        node
    }
}

fn place(node: &mut Node, (_, name, kind): Field, label: Option<&str>, value: Node) {
    match (kind, label) {
        (Kind::Blocks(_), _) => node.push(name, value),
        (Kind::Keyed(_), label) => {
            let mut all = node.remove(name).unwrap_or_else(|| value.derive(Entries::new()));
            all.insert(label.unwrap_or(super::UNKNOWN), value);
            node.insert(name, all);
        }
        _ => node.insert(name, value),
    }
}

fn value_type(kind: Kind) -> Type {
    match kind {
        Kind::Text => Type::Text,
        Kind::Integer => Type::Integer,
        Kind::Bool => Type::Bool,
        Kind::Duration => Type::Duration,
        Kind::Texts => Type::List(Box::new(Type::Text)),
        Kind::Integers => Type::List(Box::new(Type::Integer)),
        _ => Type::Map(Box::new(Type::Text)),
    }
}

fn repeated(key: &str, parent: &str, span: &Span) -> Box<Problem> {
    Problem::invalid(span, format!("a {parent} takes only one \"{key}\"")).help("merge them")
}

/// An unknown key is surely wrong if it is close to a known one, or belongs to another block.
fn field(key: &str, span: &Span, parent: &str, shape: &'static Shape) -> Outcome<Field> {
    shape.field(key).ok_or_else(|| {
        let mut problem = Problem::invalid(span, format!("a {parent} block has no \"{key}\""));
        let meant = nearest(key, shape.fields.iter().map(|(name, ..)| *name));
        let homes = schema::homes(key, shape);
        if meant.is_some() {
            problem.meant(meant.filter(|_| span.text() == key))
        } else if !homes.is_empty() {
            problem.help(format!("it belongs in a {} block", homes.iter().take(3).join(" or ")))
        } else {
            problem.kind = ProblemKind::UnknownKey;
            problem
        }
    })
}
