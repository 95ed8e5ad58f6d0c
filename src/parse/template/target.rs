//! The grammar of a query's argument, such as `tag.name@datacenter|passing`.

use std::sync::LazyLock;

use regex::Regex;

use super::Function;
use crate::text::secret::pattern;

const STATUSES: [&str; 5] = ["any", "passing", "warning", "critical", "maintenance"];

/// What a query asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// A service's name, a key or a path. Empty for a list of everything.
    pub name: String,
    pub tag: Option<String>,
    /// Consul's datacenter, which need not be Nomad's.
    pub datacenter: Option<String>,
    pub namespace: Option<String>,
    pub region: Option<String>,
    /// Whether the query goes to another partition, a peer or a sameness group.
    pub foreign: bool,
    /// The health filter as written. An empty list means passing.
    pub statuses: Vec<String>,
}

impl Target {
    /// Fails, with the reason, for an argument that consul-template rejects.
    pub fn parse(function: Function, argument: &str) -> Result<Self, String> {
        let Some(grammar) = Grammar::of(function) else {
            return Ok(Self { name: argument.to_owned(), ..Self::default() });
        };
        let argument = match function.name().starts_with("nomadVar") {
            true => argument.trim().trim_matches('/'),
            false => argument,
        };
        let refused = || format!("the argument of {function} takes the form {}", grammar.form);
        let parts = grammar.pattern.captures(argument).ok_or_else(refused)?;
        let part = |name| parts.name(name).map(|found| found.as_str().to_owned());
        let mut target = Self {
            name: part("name").unwrap_or_default(),
            tag: part("tag"),
            datacenter: part("dc"),
            namespace: part("ns"),
            region: part("region"),
            ..Self::default()
        };
        target.set_parameters(&part("query").unwrap_or_default())?;
        target.set_statuses(&part("filter").unwrap_or_default())?;
        Ok(target)
    }

    /// Whether the health filter keeps an instance with this status.
    pub fn accepts(&self, status: &str) -> bool {
        match self.statuses.as_slice() {
            [] => status == "passing",
            wanted => wanted.iter().any(|wanted| wanted == status || wanted == "any"),
        }
    }

    fn set_parameters(&mut self, query: &str) -> Result<(), String> {
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=').unwrap_or((pair, "")) {
                ("ns", namespace) => self.namespace = Some(namespace.to_owned()),
                ("peer" | "partition" | "sameness-group", _) => self.foreign = true,
                (other, _) => {
                    let known = "ns, peer, partition and sameness-group";
                    return Err(format!(
                        "{other:?} is not a valid parameter. The parameters are {known}"
                    ));
                }
            }
        }
        Ok(())
    }

    fn set_statuses(&mut self, filter: &str) -> Result<(), String> {
        self.statuses = filter.split(',').filter(|s| !s.is_empty()).map(str::to_owned).collect();
        match self.statuses.iter().find(|status| !STATUSES.contains(&status.as_str())) {
            Some(invalid) => Err(format!(
                "{invalid:?} is not a valid health filter. The filters are {}",
                STATUSES.join(", ")
            )),
            None => Ok(()),
        }
    }
}

struct Grammar {
    form: &'static str,
    pattern: Regex,
}

macro_rules! grammar {
    ($form:literal, $($part:expr),+) => {{
        static GRAMMAR: LazyLock<Grammar> = LazyLock::new(|| {
            let source = ["^", $($part),+, "$"].concat().replace(r"\w", "A-Za-z0-9_");
            Grammar { form: $form, pattern: pattern(&source) }
        });
        &*GRAMMAR
    }};
}

impl Grammar {
    fn of(function: Function) -> Option<&'static Self> {
        use Function::*;
        // The tag is greedy, so the last dot ends it.
        const SERVICE: &str = r"(?:(?<tag>[\w=:.-]+)\.)?(?<name>[\w-]+)";
        const PLACE: &str = r"(?:\?(?<query>[\w=&-]+))?(?:@(?<dc>[\w.-]+))?";
        const HEALTH: &str = r"(?:~[\w.-]+)?(?:\|(?<filter>[\w,]+))?";
        const REGION: &str = r"(?:@(?<region>[\w.-]+))?";
        const SCOPE: &str = r"(?:@(?<ns>[\w*-]+))?(?:\.(?<region>[\w-]+))?";
        Some(match function {
            Service | Connect => {
                grammar!("[TAG.]NAME[?ns=NAMESPACE][@DATACENTER][|FILTER]", SERVICE, PLACE, HEALTH)
            }
            Services => grammar!("[?ns=NAMESPACE][@DATACENTER]", PLACE),
            Key | KeyOrDefault | KeyExists | Ls | Tree | SafeLs | SafeTree => {
                grammar!("KEY[?ns=NAMESPACE][@DATACENTER]", "/?(?<name>[^@?]*)", PLACE)
            }
            NomadService => grammar!("[TAG.]NAME[@REGION]", SERVICE, REGION),
            NomadServices => grammar!("[@REGION]", REGION),
            NomadVar | NomadVarExists | NomadVarList | NomadVarListSafe => {
                grammar!("PATH[@NAMESPACE[.REGION]]", "(?<name>[^@]*)", SCOPE)
            }
            _ => return None,
        })
    }
}
