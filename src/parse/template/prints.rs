//! What a `range` is sure to write for each instance.

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, PipeNode};

use super::{Function, Prints};

/// Whether the pipeline is one query, whose result no other function has filtered.
pub fn is_bare(pipe: &PipeNode) -> bool {
    let head = pipe.commands.last().and_then(|command| command.args.first());
    matches!(head, Some(Expr::Identifier(_, name)) if Function::named(name).is_some())
}

pub fn of(range: &BranchNode) -> Prints {
    let is = |node: &Node, field| printed_field(range, node) == Some(field);
    let nodes = &range.body.nodes;
    let address = nodes.iter().position(|node| is(node, "Address"));
    match address.filter(|_| !may_skip(&range.body)).map(|at| &nodes[at + 1..]) {
        Some([Node::Text(colon), port, ..]) if &*colon.text == ":" && is(port, "Port") => {
            Prints::AddressAndPort
        }
        Some(_) => Prints::Address,
        None => Prints::Unknown,
    }
}

/// The field of the range's element, if the node writes that and nothing else.
fn printed_field<'a>(range: &BranchNode, node: &'a Node) -> Option<&'a str> {
    let Node::Action(action) = node else { return None };
    let ([command], []) = (&action.pipe.commands[..], &action.pipe.decl[..]) else { return None };
    let path = match &command.args[..] {
        [Expr::Field(_, path)] => path,
        [Expr::Variable(_, name, path)] if range.pipe.decl.last() == Some(name) => path,
        _ => return None,
    };
    if let [field] = &path[..] { Some(field) } else { None }
}

fn may_skip(list: &ListNode) -> bool {
    list.nodes.iter().any(|node| match node {
        Node::Break(_) | Node::Continue(_) => true,
        Node::If(block) | Node::With(block) => {
            may_skip(&block.body) || block.else_body.as_ref().is_some_and(may_skip)
        }
        _ => false,
    })
}
