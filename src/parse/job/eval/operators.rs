//! Arithmetic, comparison, logic and `? :`.

use hcl::edit::expr::{BinaryOp, BinaryOperator, Conditional, UnaryOp, UnaryOperator};

use super::{Evaluator, convert};
use crate::parse::job::problem::Outcome;
use crate::parse::job::tree::{Node, Value};

impl Evaluator<'_> {
    pub(super) fn unary(&mut self, operation: &UnaryOp) -> Outcome<Value> {
        let operand = &operation.expr;
        let value = match operation.operator.value() {
            UnaryOperator::Neg => self.known(operand, convert::number)?.map(|n| Value::Number(-n)),
            UnaryOperator::Not => self.known(operand, convert::flag)?.map(|b| Value::Bool(!b)),
        };
        Ok(value.unwrap_or(Value::Unknown))
    }

    pub(super) fn binary(&mut self, operation: &BinaryOp) -> Outcome<Value> {
        use BinaryOperator::*;
        let (left, right) = (&operation.lhs_expr, &operation.rhs_expr);
        let operator = *operation.operator.value();
        let value = match operator {
            Eq | NotEq => {
                let (a, b) = (self.evaluate(left)?, self.evaluate(right)?);
                let same = || a.to_json() == b.to_json();
                (a.is_known() && b.is_known()).then(|| Value::Bool(same() == (operator == Eq)))
            }
            And | Or => {
                let decisive = Some(operator == Or);
                let a = self.known(left, convert::flag)?;
                let b = if a == decisive { a } else { self.known(right, convert::flag)? };
                if b == decisive { b } else { a.and(b) }.map(Value::Bool)
            }
            _ => {
                let a = self.known(left, convert::number)?;
                a.zip(self.known(right, convert::number)?).map(|(a, b)| match operator {
                    Less => Value::Bool(a < b),
                    LessEq => Value::Bool(a <= b),
                    Greater => Value::Bool(a > b),
                    GreaterEq => Value::Bool(a >= b),
                    Plus => finite(a + b),
                    Minus => finite(a - b),
                    Mul => finite(a * b),
                    Div => finite(a / b),
                    _ => finite(a % b),
                })
            }
        };
        Ok(value.unwrap_or(Value::Unknown))
    }

    pub(super) fn conditional(&mut self, choice: &Conditional) -> Outcome<Node> {
        let (chosen, other) = match self.known(&choice.cond_expr, convert::flag)? {
            Some(true) => (&choice.true_expr, &choice.false_expr),
            Some(false) => (&choice.false_expr, &choice.true_expr),
            None => return Ok(Node::new(Value::Unknown, &self.file.of(choice))),
        };
        let node = self.evaluate(chosen)?;
        // Both branches are converted to one type, and string wins. Errors in the other branch are
        // ignored.
        let widens = matches!(node.value, Value::Number(_) | Value::Bool(_))
            && self.evaluate(other).is_ok_and(|other| other.as_text().is_some());
        Ok(if widens { node.derive(convert::text(&node).unwrap_or_default()) } else { node })
    }
}

pub(super) fn finite(number: f64) -> Value {
    if number.is_finite() { Value::Number(number) } else { Value::Unknown }
}
