//! The ACL permissions that requests need.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    NomadListJobs,
    NomadReadJob,
    NomadReadFiles,
    NomadListVariables,
    NomadNodes,
    NomadAgent,
    NomadOperator,
    NomadPlugins,
    ConsulNodes,
    ConsulServices,
    ConsulAgent,
    ConsulOperator,
    ConsulKeys,
    ConsulAcl,
}

impl Grant {
    /// As the product's own documentation writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::NomadListJobs => "namespace:list-jobs",
            Self::NomadReadJob => "namespace:read-job",
            Self::NomadReadFiles => "namespace:read-fs",
            Self::NomadListVariables => "variables:list",
            Self::NomadNodes | Self::ConsulNodes => "node:read",
            Self::NomadAgent | Self::ConsulAgent => "agent:read",
            Self::NomadOperator | Self::ConsulOperator => "operator:read",
            Self::NomadPlugins => "plugin:read",
            Self::ConsulServices => "service:read",
            Self::ConsulKeys => "key:read",
            Self::ConsulAcl => "acl:read",
        }
    }

    /// Whether a token that has it can read secrets.
    pub fn is_deep(self) -> bool {
        matches!(self, Self::NomadReadFiles | Self::ConsulKeys | Self::ConsulAcl)
    }
}
