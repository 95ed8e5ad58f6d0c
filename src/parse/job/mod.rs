//! Job files: HCL 2, evaluated to the shape of the API.

mod decode;
mod eval;
mod inheritance;
mod json;
mod outline;
mod parse;
mod privacy;
mod problem;
mod releases;
mod schema;
mod secrets;
mod shorthands;
mod span;
mod syntax_help;
#[cfg(test)]
mod tests;
mod tree;
mod variable_blocks;
mod variables;
pub mod writing;
mod written;

use hcl::edit::structure::{Block, Body, Structure};

use crate::text::near::nearest;
use eval::{Evaluator, ReadFile};
pub use json::is_job as is_json_job;
use privacy::Place;
use problem::Outcome;
pub use problem::{Problem, ProblemKind};
pub use releases::{dotted, removal_of};
pub use schema::{KNOWN_RELEASES, Release};
pub use secrets::Secrets;
pub use span::Span;
pub use syntax_help::suggest_rendering;
pub use tree::{Entries, Node, UNKNOWN, Value};
pub use variables::{NeededInputs, declared as declared_variables};
pub use written::{Written, written};

/// The values that come from outside a job file.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// `NOMAD_VAR_*`, without that prefix.
    pub environment: Vec<(String, String)>,
    /// The name and content of each variable file.
    pub var_files: Vec<(String, Vec<u8>)>,
    pub vars: Vec<(String, String)>,
    /// The variables of all jobs that share these values. One job does not have to declare them.
    pub shared: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct JobFile {
    /// The job as `nomad job run -output` prints it, without the unset fields.
    pub job: Option<Node>,
    pub problems: Vec<Problem>,
    pub secrets: Secrets,
    pub inputs: NeededInputs,
    versioned_keys: Vec<releases::VersionedKey>,
}

pub fn read(name: &str, bytes: impl AsRef<[u8]>, inputs: &Inputs, read_file: ReadFile) -> JobFile {
    let bytes = bytes.as_ref();
    let text = &*String::from_utf8_lossy(bytes);
    let (mut file, mut named) = (JobFile::default(), Vec::new());
    let job = match json::is_json(text) {
        true => json::parse(name, text, Place::top())
            .and_then(|all| json::job(&all, &mut file.problems)),
        false => read_hcl(name, bytes, inputs, read_file, &mut file, &mut named),
    };
    file.job = job.map_err(|problem| file.problems.push(syntax_help::improve(*problem))).ok();
    secrets::drop_common_words(&mut named, text);
    file.problems.iter_mut().for_each(|problem| secrets::mask_problem(problem, &named));
    file.secrets = file.job.as_ref().map(|job| Secrets::of(job, &named)).unwrap_or_default();
    file
}

fn read_hcl(
    name: &str,
    bytes: &[u8],
    inputs: &Inputs,
    read_file: ReadFile,
    JobFile { problems, versioned_keys, inputs: needed, .. }: &mut JobFile,
    named_secrets: &mut Vec<String>,
) -> Outcome<Node> {
    let (body, file) = parse::parse(name, bytes, Place::top())?;
    let (block, label) = job_block(&body, &file)?;
    let mut evaluator = Evaluator::new(&file, Some(read_file));
    *needed = variables::define(&body, inputs, &mut evaluator);
    let locals = body.get_blocks("locals").flat_map(|block| block.body.attributes());
    evaluator.define_locals(&locals.collect::<Vec<_>>());
    let mut job = evaluator.decode("job", &block.body, &schema::JOB, &file.of(block));
    if let Err(problem) = evaluator.spend(inheritance::cost_of_copies(&job, 0), &job.span) {
        evaluator.report(problem);
        job.remove("TaskGroups");
        job.remove("Tasks");
    }
    named_secrets
        .extend(evaluator.named().flat_map(|(name, node)| secrets::named(name, node, false)));
    problems.append(&mut evaluator.problems);
    problems.extend(variable_blocks::problems(&body, &file));
    versioned_keys.append(&mut evaluator.versioned_keys);
    shorthands::expand(&mut job, label, problems);
    Ok(job)
}

fn job_block<'b>(body: &'b Body, file: &Span) -> Outcome<(&'b Block, &'b str)> {
    const TOP_LEVEL: [&str; 4] = ["job", "variable", "variables", "locals"];
    for item in body.iter() {
        let key = match item {
            Structure::Block(block) if TOP_LEVEL.contains(&block.ident.as_str()) => continue,
            Structure::Block(block) => &block.ident,
            Structure::Attribute(attribute) => &attribute.key,
        };
        let message = format!("\"{}\" cannot stand at the top of a job file", key.as_str());
        return Err(Problem::invalid(&file.of(key), message)
            .help(
                "check the braces above this line. Only job, variable, variables and locals \
                    blocks are allowed at the top level",
            )
            .meant(nearest(key.as_str(), TOP_LEVEL)));
    }
    let mut jobs = body.get_blocks("job");
    match (jobs.next(), jobs.next()) {
        (None, _) => Err(Problem::invalid(&file.at(0..0), "the file holds no job block")),
        (_, Some(second)) => Err(Problem::invalid(&file.of(second), "a file holds only one job")
            .help("move this job to its own file")),
        (Some(job), None) => match job.labels.as_slice() {
            [label] => Ok((job, label.as_str())),
            _ => Err(Problem::invalid(&file.of(job), "a job block takes one name before its `{`")
                .help("write `job \"NAME\" {`")),
        },
    }
}
