//! Decides which text of a job file a report may show: only the values of known, harmless keys.

use std::ops::Range;

use hcl::edit::Span as _;
use hcl::edit::expr::{Expression, ObjectValue};
use hcl::edit::structure::{Attribute, Block, Body};
use hcl::edit::template::Element;
use hcl::edit::visit::{self, Visit};

use super::schema::{self, Kind, Shape};
use crate::text::secret::{looks_secret, names_secret_meta};

/// The API's fields whose values are never shown.
const PRIVATE: &str = "Env EmbeddedTmpl Args Command Body Header GetterHeaders GetterOptions \
    GetterSource MountFlags RequestHeaders Meta";

/// The free-form keys, such as a driver's, whose values may be shown.
const HARMLESS: &str = "advertise_ipv6_address dns_servers network_mode ports privileged protocol \
    type volume_driver volumes";

/// The position of a value in a job.
#[derive(Clone, Copy)]
pub enum Place {
    Block(&'static Shape),
    /// Before the label of a keyed block.
    Keyed(&'static Shape),
    /// Among keys that the schema does not list, such as a driver's.
    Free,
    Shown,
    Private,
}

impl Place {
    pub fn top() -> Self {
        Self::Block(&schema::JOB)
    }

    /// `key` is the name in a job file, or the name in the API.
    pub fn enter(self, key: &str) -> Self {
        let is = |name: &str| name.eq_ignore_ascii_case(key);
        match self {
            Self::Block(_) if is("job") || is("content") => self,
            Self::Block(_) if is("variable") => Self::Free,
            Self::Block(shape) if is("labels") || shape.label.is_some_and(is) => Self::Shown,
            Self::Block(shape) => {
                let field = shape.fields.iter().find(|(name, api, _)| is(name) || is(api));
                field.map_or(Self::Private, |&(name, api, kind)| Self::of_field(name, api, kind))
            }
            Self::Keyed(shape) => Self::Block(shape),
            Self::Free if HARMLESS.split(' ').any(is) => Self::Shown,
            Self::Free | Self::Shown | Self::Private => Self::Private,
        }
    }

    fn of_field(name: &str, api: &str, kind: Kind) -> Self {
        match kind {
            _ if looks_secret(name) || PRIVATE.split(' ').any(|key| key == api) => Self::Private,
            Kind::Block(shape) | Kind::Blocks(shape) => Self::Block(shape),
            Kind::Keyed(shape) => Self::Keyed(shape),
            Kind::FreeBlock => Self::Free,
            Kind::Map | Kind::MapBlock | Kind::MapOrBlock | Kind::ListsBlock => Self::Private,
            _ => Self::Shown,
        }
    }

    pub fn is_shown(self) -> bool {
        matches!(self, Self::Shown)
    }
}

/// The literals of an HCL body that are not shown.
pub fn private_values(body: &Body, place: Place) -> Vec<Range<usize>> {
    let mut values = PrivateValues { place, ranges: Vec::new() };
    values.visit_body(body);
    values.ranges
}

struct PrivateValues {
    place: Place,
    ranges: Vec<Range<usize>>,
}

impl PrivateValues {
    fn within(&mut self, place: Place, visit: impl FnOnce(&mut Self)) {
        let outside = std::mem::replace(&mut self.place, place);
        visit(self);
        self.place = outside;
    }

    fn hide(&mut self, span: Option<Range<usize>>) {
        self.ranges.extend(span.filter(|_| !self.place.is_shown()));
    }
}

impl Visit for PrivateValues {
    fn visit_block(&mut self, block: &Block) {
        let generated = block.labels.first().filter(|_| block.has_ident("dynamic"));
        let place = match self.place.enter(generated.map_or(block.ident.as_str(), |l| l.as_str())) {
            Place::Keyed(shape) => Place::Block(shape),
            place => place,
        };
        self.within(place, |this| this.visit_body(&block.body));
        // A constraint or affinity that tests a secret contains that secret.
        let targets = ["attribute", "value"].map(|key| block.body.get_attribute(key));
        if let [Some(one), Some(other)] = targets {
            for (named, compared) in [(one, other), (other, one)] {
                if names_secret_meta(&named.value.to_string()) {
                    self.within(Place::Private, |this| this.visit_expr(&compared.value));
                }
            }
        }
    }

    fn visit_attr(&mut self, attribute: &Attribute) {
        self.within(self.place.enter(&attribute.key), |this| {
            // A bare word may be a string whose quotes are missing.
            this.hide(attribute.value.as_variable().and(attribute.value.span()));
            this.visit_expr(&attribute.value);
        });
    }

    fn visit_expr(&mut self, expression: &Expression) {
        match expression {
            Expression::FuncCall(call) if call.name.name.as_str() == "file" => {}
            Expression::String(_) | Expression::Number(_) => self.hide(expression.span()),
            Expression::Array(items) => {
                items.iter().for_each(|item| self.hide(item.as_variable().and(item.span())));
                visit::visit_expr(self, expression);
            }
            Expression::Object(_) => {
                self.within(Place::Private, |this| visit::visit_expr(this, expression));
            }
            _ => visit::visit_expr(self, expression),
        }
    }

    fn visit_object_value(&mut self, value: &ObjectValue) {
        self.hide(value.expr().as_variable().and(value.expr().span()));
        self.visit_expr(value.expr());
    }

    fn visit_element(&mut self, element: &Element) {
        self.hide(element.as_literal().and(element.span()));
        visit::visit_element(self, element);
    }
}
