//! The steps that give a Consul token more rights, or give an agent a new token.

use crate::rules::prelude::*;

pub const SECRET_ID: &str = "<SECRET_ID>";
const ACCESSOR_ID: &str = "<ACCESSOR_ID>";

/// `grant` is a flag and its value, such as `-policy-name` and a name.
pub fn create_token(description: &str, grant: [&str; 2]) -> Step {
    let words = ["consul", "acl", "token", "create", "-description", description];
    Step::run(Risk::Safe, words.into_iter().chain(grant)).to("create a token")
}

/// Without the `-merge` flags, the token would lose all that it has.
pub fn add_policy(risk: Risk, policy: &str, token: &str) -> Step {
    let words = ["consul", "acl", "token", "update", "-id", ACCESSOR_ID, "-policy-name", policy];
    let kept = ["policies", "roles", "service-identities", "node-identities"];
    let words = words.map(String::from).into_iter().chain(kept.map(|it| format!("-merge-{it}")));
    Step::run(risk, words)
        .to("add the policy to the token")
        .blank(ACCESSOR_ID, format!("the AccessorID in `consul acl token list` of {token}"))
}

pub fn with_new_secret(step: Step) -> Step {
    step.blank(SECRET_ID, "the SecretID of the new token")
}

/// The file makes the token last. The command applies it, also over a token that the agent has
/// persisted, which a reload does not.
pub fn set_agent_token(agent: &AgentSteps, risk: Risk, kind: &str) -> [Step; 2] {
    let apply = Step::run(risk, ["consul", "acl", "set-agent-token", kind, SECRET_ID])
        .on(agent.place.clone())
        .to("give the running agent the token");
    [agent.set(&format!("acl.tokens.{kind}"), SECRET_ID), apply].map(with_new_secret)
}
