//! The ACL permissions that requests need.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    NomadListJobs,
    NomadReadJob,
    NomadReadFiles,
    NomadReadLogs,
    NomadListVariables,
    NomadHostVolumes,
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
    VaultAuthMethods,
    VaultAuthConfig,
    VaultRoles,
    VaultMounts,
    VaultPolicies,
    VaultLeases,
    VaultAliases,
    VaultEntities,
    VaultGroups,
}

/// How a policy gives a grant.
pub enum Syntax {
    /// In the `capabilities` of Nomad's `namespace` block.
    Capability(&'static str),
    /// The same, from this release on. Older servers refuse a policy that names the capability.
    NewCapability(&'static str, &'static str),
    /// In the `variables` of that block.
    Variables(&'static str),
    /// `HEAD { policy = "read" }`
    Block(&'static str),
    /// `KIND_prefix "" { policy = "read" }`
    Prefix(&'static str),
    /// `NAME = "read"`
    Setting(&'static str),
    /// Vault's `path "PATH" { capabilities = […] }`. `MOUNT` stands for the auth method's path.
    Path(&'static str, &'static [&'static str]),
}

impl Grant {
    /// Whether the core lists need this permission.
    pub fn is_core(self) -> bool {
        use Grant::*;
        matches!(self, NomadListJobs | NomadReadJob | NomadNodes | ConsulNodes | ConsulServices)
    }

    /// The permission's name in the product's documentation.
    pub fn name(self) -> &'static str {
        match self {
            Self::NomadListJobs => "namespace:list-jobs",
            Self::NomadReadJob => "namespace:read-job",
            Self::NomadReadFiles => "namespace:read-fs",
            Self::NomadReadLogs => "namespace:read-logs",
            Self::NomadListVariables => "variables:list",
            Self::NomadHostVolumes => "namespace:host-volume-read",
            Self::NomadNodes | Self::ConsulNodes => "node:read",
            Self::NomadAgent | Self::ConsulAgent => "agent:read",
            Self::NomadOperator | Self::ConsulOperator => "operator:read",
            Self::NomadPlugins => "plugin:read",
            Self::ConsulServices => "service:read",
            Self::ConsulKeys => "key:read",
            Self::ConsulAcl => "acl:read",
            Self::VaultAuthMethods => "read on sys/auth",
            Self::VaultAuthConfig => "read on the auth method's config",
            Self::VaultRoles => "read and list on the auth method's roles",
            Self::VaultMounts => "read on sys/mounts",
            Self::VaultPolicies => "read on sys/policies/acl/*",
            Self::VaultLeases => "list and sudo on the leases of the auth method's logins",
            Self::VaultAliases => "list on identity/entity-alias/id",
            Self::VaultEntities => "read on identity/entity/id/*",
            Self::VaultGroups => "read on identity/group/id/*",
        }
    }

    pub fn syntax(self) -> Syntax {
        match self {
            Self::NomadListJobs => Syntax::Capability("list-jobs"),
            Self::NomadReadJob => Syntax::Capability("read-job"),
            Self::NomadReadFiles => Syntax::Capability("read-fs"),
            Self::NomadReadLogs => Syntax::Capability("read-logs"),
            Self::NomadListVariables => Syntax::Variables("list"),
            Self::NomadHostVolumes => Syntax::NewCapability("host-volume-read", "1.10"),
            Self::NomadNodes => Syntax::Block("node"),
            Self::NomadAgent => Syntax::Block("agent"),
            Self::NomadOperator => Syntax::Block("operator"),
            Self::NomadPlugins => Syntax::Block("plugin"),
            Self::ConsulNodes => Syntax::Prefix("node"),
            Self::ConsulServices => Syntax::Prefix("service"),
            Self::ConsulAgent => Syntax::Prefix("agent"),
            Self::ConsulKeys => Syntax::Prefix("key"),
            Self::ConsulOperator => Syntax::Setting("operator"),
            Self::ConsulAcl => Syntax::Setting("acl"),
            Self::VaultAuthMethods => Syntax::Path("sys/auth", &["read"]),
            Self::VaultAuthConfig => Syntax::Path("auth/MOUNT/config", &["read"]),
            Self::VaultRoles => Syntax::Path("auth/MOUNT/role/*", &["read", "list"]),
            Self::VaultMounts => Syntax::Path("sys/mounts", &["read"]),
            Self::VaultPolicies => Syntax::Path("sys/policies/acl/*", &["read"]),
            Self::VaultLeases => {
                Syntax::Path("sys/leases/lookup/auth/MOUNT/login/*", &["list", "sudo"])
            }
            Self::VaultAliases => Syntax::Path("identity/entity-alias/id", &["list"]),
            Self::VaultEntities => Syntax::Path("identity/entity/id/*", &["read"]),
            Self::VaultGroups => Syntax::Path("identity/group/id/*", &["read"]),
        }
    }

    /// Whether a token with this permission can read secrets.
    pub fn is_deep(self) -> bool {
        matches!(
            self,
            Self::NomadReadFiles | Self::NomadReadLogs | Self::ConsulKeys | Self::ConsulAcl
        )
    }
}
