//! Strings and heredocs with `${ }` and `%{ }`.

use std::collections::BTreeMap;

use hcl::edit::Span as _;
use hcl::edit::parser::parse_expr;
use hcl::edit::template::{Directive, Element, HeredocTemplate, Strip, Template};

use super::{Evaluator, convert};
use crate::parse::job::problem::{Outcome, Problem};
use crate::parse::job::span::Span;
use crate::parse::job::tree::{Node, UNKNOWN};

/// A piece of a flattened template. HCL strips whitespace and indentation line by line, but
/// hcl-edit does not, so the text is read again from the source.
enum Piece {
    /// Part of the literal that starts at this offset.
    Text(usize, String),
    Control(Strip),
}

/// The final text of each literal, by its offset.
type Literals = BTreeMap<usize, String>;

impl Evaluator<'_> {
    pub(super) fn quoted(&mut self, template: &Template, span: &Span) -> Outcome<Node> {
        // A lone `"${x}"` is x, whatever its type.
        if let (1, Some(Element::Interpolation(only))) = (template.len(), template.get(0)) {
            return self.evaluate(&only.expr);
        }
        let unescape = |raw: &str| {
            let parsed = parse_expr(&format!("\"{raw}\"")).ok();
            vec![parsed.as_ref().and_then(|text| text.as_str()).unwrap_or(raw).to_owned()]
        };
        self.fill(template, &unescape, false, span)
    }

    pub(super) fn heredoc(&mut self, heredoc: &HeredocTemplate, span: &Span) -> Outcome<Node> {
        let unescape = |line: &str| line.replace("$${", "${").replace("%%{", "%{");
        let lines = |raw: &str| raw.split_inclusive('\n').map(unescape).collect();
        self.fill(&heredoc.template, &lines, span.text().starts_with("<<-"), span)
    }

    fn fill(
        &mut self,
        template: &Template,
        cut: &dyn Fn(&str) -> Vec<String>,
        flush: bool,
        span: &Span,
    ) -> Outcome<Node> {
        self.spend(span.text().len(), span)?;
        let mut pieces = Vec::new();
        self.flatten(template, cut, &mut pieces);
        strip(&mut pieces);
        if flush {
            dedent(&mut pieces);
        }
        let mut literals = Literals::new();
        for piece in pieces {
            if let Piece::Text(literal, text) = piece {
                literals.entry(literal).or_default().push_str(&text);
            }
        }
        let mut text = String::new();
        self.render(template, &literals, &mut text)?;
        Ok(Node::new(text, span))
    }

    fn flatten(
        &self,
        template: &Template,
        cut: &dyn Fn(&str) -> Vec<String>,
        pieces: &mut Vec<Piece>,
    ) {
        for element in template.iter() {
            let mut branch = |strip: Strip, body: Option<&Template>| {
                pieces.push(Piece::Control(strip));
                body.into_iter().for_each(|body| self.flatten(body, cut, pieces));
            };
            match element {
                Element::Literal(_) => {
                    let texts = cut(self.file.of(element).text());
                    pieces.extend(texts.into_iter().map(|text| Piece::Text(offset(element), text)));
                }
                Element::Interpolation(interpolation) => branch(interpolation.strip, None),
                Element::Directive(directive) => match directive.as_ref() {
                    Directive::If(choice) => {
                        branch(choice.if_expr.strip, Some(&choice.if_expr.template));
                        choice.else_expr.iter().for_each(|or| branch(or.strip, Some(&or.template)));
                        branch(choice.endif_expr.strip, None);
                    }
                    Directive::For(each) => {
                        branch(each.for_expr.strip, Some(&each.for_expr.template));
                        branch(each.endfor_expr.strip, None);
                    }
                },
            }
        }
    }

    fn render(
        &mut self,
        template: &Template,
        literals: &Literals,
        out: &mut String,
    ) -> Outcome<()> {
        self.spend(super::NODE_COST, &self.file.of(template))?;
        for element in template.iter() {
            let span = self.file.of(element);
            match element {
                Element::Literal(_) => {
                    let text = literals.get(&offset(element)).map_or("", String::as_str);
                    self.spend(text.len(), &span)?;
                    out.push_str(text);
                }
                Element::Interpolation(interpolation) => {
                    let text = convert::text(&self.evaluate(&interpolation.expr)?);
                    out.push_str(
                        &text.map_err(|why| Problem::invalid(&span, format!("this {why}")))?,
                    );
                }
                Element::Directive(directive) => self.directive(directive, literals, out)?,
            }
        }
        Ok(())
    }

    fn directive(
        &mut self,
        directive: &Directive,
        literals: &Literals,
        out: &mut String,
    ) -> Outcome<()> {
        match directive {
            Directive::If(choice) => {
                match (self.known(&choice.if_expr.cond_expr, convert::flag)?, &choice.else_expr) {
                    (Some(true), _) => self.render(&choice.if_expr.template, literals, out)?,
                    (Some(false), Some(or)) => self.render(&or.template, literals, out)?,
                    (Some(false), None) => {}
                    (None, _) => out.push_str(UNKNOWN),
                }
            }
            Directive::For(each) => {
                let each = &each.for_expr;
                let key_name = each.key_var.as_ref().map_or("", |name| name.as_str());
                let pairs = self.pairs(&each.collection_expr)?;
                out.push_str(if pairs.is_none() { UNKNOWN } else { "" });
                for (key, value) in pairs.into_iter().flatten() {
                    let names = [(key_name, key), (each.value_var.as_str(), value)];
                    self.with(names, |this| this.render(&each.template, literals, out))?;
                }
            }
        }
        Ok(())
    }
}

fn offset(element: &Element) -> usize {
    element.span().unwrap_or_default().start
}

/// Applies each `~` to the piece beside it.
fn strip(pieces: &mut [Piece]) {
    for at in 1..pieces.len() {
        match &mut pieces[at - 1..=at] {
            [Piece::Text(_, text), Piece::Control(strip)] if strip.strip_start() => {
                *text = text.trim_end().to_owned();
            }
            [Piece::Control(strip), Piece::Text(_, text)] if strip.strip_end() => {
                *text = text.trim_start().to_owned();
            }
            _ => {}
        }
    }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn dedent(pieces: &mut [Piece]) {
    let (mut shared, mut indented, mut at_line_start) = (usize::MAX, Vec::new(), true);
    for piece in pieces {
        let starts_line = std::mem::take(&mut at_line_start);
        match piece {
            Piece::Control(_) if starts_line => shared = 0,
            Piece::Control(_) => {}
            Piece::Text(_, text) => {
                at_line_start = text.ends_with('\n');
                if starts_line && !(at_line_start && text.trim().is_empty()) {
                    shared = shared.min(text.chars().take_while(|c| c.is_whitespace()).count());
                    indented.push(text);
                }
            }
        }
    }
    for text in indented {
        *text = text.chars().skip(shared).collect();
    }
}
