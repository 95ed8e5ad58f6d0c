//! How an agent interprets its configuration files and flags.

pub mod choice;
mod consul;
mod decode;
mod definitions;
mod dialect;
mod drift;
mod drivers;
mod flags;
mod limits;
mod local;
mod membership;
mod merge;
mod merged;
mod named;
mod network;
mod nomad;
mod release;
mod reported;
mod required;
mod running;
mod scalar;
mod startup;
#[cfg(test)]
pub mod tests;

pub use dialect::Dialect;
pub use drift::{Change, Difference};
pub use local::{Identity, Local, all_local_agents, local_agents, local_nomad_agents};
pub use merged::{Config, KeyPath, Loss, Lost, Refusal, Setting, UnknownKey};
pub use network::{JoinEntry, NOMAD_HTTP_PORT, NOMAD_RPC_PORT, USUAL_PORTS};
pub use release::Release;
pub use reported::key_at;
pub use required::Missing;
pub use running::Comparison;

use crate::parse::agent::keys::{Guess, Key, Kind};
use crate::parse::agent::{Document, keys};
use crate::snapshot::Product;
use crate::snapshot::host::{Content, HCL_FLAG, LocalAgent};
use crate::text::location::Location;

pub fn table(product: Product) -> &'static Key {
    match product {
        Product::Nomad => &keys::NOMAD,
        _ => &keys::CONSUL,
    }
}

/// The settings that the agent would have if it started now, from the files that nclu could read.
/// The keys of every release count.
pub fn load(agent: &LocalAgent) -> Config {
    load_as(agent, None)
}

fn load_as(agent: &LocalAgent, release: Option<Release>) -> Config {
    let mut config = Config { release, ..Config::new(agent.product) };
    // Flags come after the files, except that Consul puts its list flags first and `-hcl` last.
    let early = |kind| Dialect::of(agent.product).list_flags_first && kind == Kind::List;
    let (fragments, files): (Vec<_>, Vec<_>) =
        agent.loaded().partition(|file| file.path == HCL_FLAG);
    config.read_flags(agent.flags(), 0, early);
    for (index, file) in
        files.into_iter().map(Some).chain([None]).chain(fragments.into_iter().map(Some)).enumerate()
    {
        let layer = index + 1;
        let Some(file) = file else {
            config.read_flags(agent.flags(), layer, |kind| !early(kind));
            continue;
        };
        match &file.content {
            Content::Parsed(document) => config.read(document, layer),
            Content::Invalid(error) => {
                config.refusals.push(Refusal::new(&error.message, &error.at));
            }
            Content::Missing => {
                let at = Location { file: file.path.clone(), ..Location::default() };
                let message = "it does not exist, or is a link to nothing";
                config.refusals.push(Refusal::new(message, &at));
            }
            Content::Unreadable(_) | Content::Other => {}
        }
    }
    config
}

/// The settings of one file, without the agent's other files.
pub fn read_alone(product: Product, document: &Document) -> Config {
    let mut config = Config::new(product);
    config.read(document, 0);
    config
}

/// Whether a document is configuration for this agent, and not a job, a policy or the configuration
/// of another program.
pub fn is_for(product: Product, document: &Document) -> bool {
    let config = read_alone(product, document);
    let foreign =
        config.unknown_keys.iter().any(|unknown| !matches!(unknown.guess, Guess::Misspelled(_)));
    !foreign
        && config.refusals.is_empty()
        && config.unlabelled.is_empty()
        && !config.settings.is_empty()
}
