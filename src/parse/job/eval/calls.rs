//! Function calls, and the functions that need more than their arguments' values.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use hcl::edit::expr::FuncCall;

use super::arguments::Call;
use super::convert::{self, Type};
use super::functions;
use super::{Evaluator, ReadFile};
use crate::parse::job::problem::{Outcome, Problem, ProblemKind};
use crate::parse::job::span::Span;
use crate::parse::job::tree::{Node, Value};
use crate::text::near::nearest;

const SPECIAL: [&str; 6] = ["try", "can", "convert", "file", "filebase64", "fileexists"];

/// Nomad functions that nclu does not compute. Their results are random, depend on the host, or
/// affect no finding.
const NOT_COMPUTED: &str = "abspath bcrypt cidrhost cidrnetmask cidrsubnet cidrsubnets csvdecode \
    fileset formatdate md5 pathexpand rsadecrypt setproduct sha1 sha256 sha512 timeadd uuidv4 \
    uuidv5 yamldecode yamlencode";

/// These functions only rearrange values, so an unknown value inside an argument does not make the
/// whole result unknown.
const STRUCTURAL: [&str; 6] = ["concat", "merge", "keys", "values", "join", "lookup"];

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &FuncCall, span: &Span) -> Outcome<Node> {
        let name = call.name.name.as_str();
        let unknown = || Ok(Node::new(Value::Unknown, span));
        let wrong = |why: String| Problem::invalid(span, format!("{name}(): an argument {why}"));
        let Some(read_file) = self.read_file else {
            let problem = Problem::invalid(span, "a variable's value cannot call a function");
            return Err(problem.help("compute the value in a `locals` block"));
        };
        match (name, call.args.get(0), call.args.get(1)) {
            ("try" | "can", Some(_), _) => return self.attempt(call, span),
            ("convert", Some(value), Some(wanted)) => {
                let wanted =
                    Type::declared(wanted).ok_or_else(|| wrong("must be a type".into()))?;
                return wanted.convert(&self.evaluate(value)?).map_err(wrong);
            }
            ("file" | "filebase64" | "fileexists", Some(path), None) => {
                let Some(path) = self.known(path, convert::text)? else { return unknown() };
                let file = self.include(&path, read_file, span);
                return match name {
                    "fileexists" => Ok(Node::new(file.is_ok(), span)),
                    "filebase64" => Ok(Node::new(BASE64_STANDARD.encode(file?.text()), span)),
                    _ => file
                        .map(|file| Node { span: span.clone(), ..Node::new(file.text(), &file) }),
                };
            }
            _ if SPECIAL.contains(&name) => {
                let help = format!("check the number of arguments to {name}()");
                return Err(wrong("is missing or too many".into()).help(help));
            }
            _ => {}
        }
        let mut args =
            call.args.iter().map(|arg| self.evaluate(arg)).collect::<Outcome<Vec<_>>>()?;
        if let Some(last) =
            args.pop_if(|last| call.args.expand_final() && last.value != Value::Unknown)
        {
            args.extend_from_slice(convert::list(&last).map_err(wrong)?);
        }
        let Some(function) = functions::find(name) else {
            if NOT_COMPUTED.split(' ').any(|known| known == name) {
                return unknown();
            }
            let names = functions::names().chain(SPECIAL).chain(NOT_COMPUTED.split(' '));
            let problem = Problem::invalid(
                &self.file.of(&call.name.name),
                format!("Nomad has no function {name}()"),
            );
            let help = "use a function that Nomad has. Nomad has fewer functions than Terraform. \
                To change a type, use `convert(x, string)`";
            return Err(problem.help(help).meant(nearest(name, names)));
        };
        let usable = |arg: &Node| {
            arg.is_known() || STRUCTURAL.contains(&name) && arg.children().next().is_some()
        };
        if !args.iter().all(usable) {
            return unknown();
        }
        let help = || format!("check the number, types and values of the arguments to {name}()");
        let value = function(&Call { args: &args, span }).map_err(|why| wrong(why).help(help()))?;
        // Keep the origin of the longest argument, so that the text of `trimspace(file(…))` can be
        // found.
        let source = args.iter().max_by_key(|arg| arg.origin.text().len());
        Ok(Node {
            origin: source.map_or(span, |arg| &arg.origin).clone(),
            ..Node::new(value, span)
        })
    }

    /// `try` returns its first argument that evaluates. `can` returns whether an argument
    /// evaluates.
    fn attempt(&mut self, call: &FuncCall, span: &Span) -> Outcome<Node> {
        let is_try = call.name.name.as_str() == "try";
        for argument in call.args.iter() {
            match self.evaluate(argument) {
                Ok(node) if is_try || node.value == Value::Unknown => return Ok(node),
                Ok(_) => return Ok(Node::new(true, span)),
                Err(problem) if problem.kind == ProblemKind::Unsupported => return Err(problem),
                Err(_) => {}
            }
        }
        match is_try {
            true => Err(Problem::invalid(span, "no argument of try() can be evaluated")),
            false => Ok(Node::new(false, span)),
        }
    }

    /// Nomad reads from the working directory, but a job is often submitted from its own directory.
    fn include(&mut self, path: &str, read_file: ReadFile, span: &Span) -> Outcome<Span> {
        self.spend(super::BUDGET >> 12, span)?;
        let why = match read_file(path) {
            Ok(text) => return Ok(Span::of_private_file(path, &text)),
            Err(why) => why,
        };
        let folder = Path::new(self.file.file_name()).parent().unwrap_or(Path::new(""));
        let beside = folder.join(path).display().to_string();
        let text = read_file(&beside).map_err(|_| {
            Problem::invalid(span, format!("cannot read {path}: {why}"))
                .help("check the path. It is relative to the directory where you run Nomad")
        })?;
        let message = format!("{path} is beside the job file, not in the working directory");
        let help = format!("run `nomad job run` in the directory {}", folder.display());
        self.report(Problem::new(ProblemKind::RelativePath, span, message).help(help));
        Ok(Span::of_private_file(&beside, &text))
    }
}
