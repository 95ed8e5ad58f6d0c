consul_policy "nomad-servers" {
  acl      = "write"
  operator = "write"

  agent_prefix "" {
    policy = "read"
  }

  node_prefix "" {
    policy = "write"
  }

  service_prefix "" {
    policy = "write"
  }
}

consul_policy "nomad-clients" {
  agent_prefix "" {
    policy = "read"
  }

  node_prefix "" {
    policy = "write"
  }

  service_prefix "" {
    policy = "write"
  }
}

consul_policy "consul-agents" {
  node_prefix "" {
    policy = "write"
  }

  service_prefix "" {
    policy = "read"
  }
}

consul_policy "shop-tasks" {
  key_prefix "shop/" {
    policy = "read"
  }

  node_prefix "" {
    policy = "read"
  }

  service_prefix "" {
    policy = "read"
  }
}

consul_token "5eed0000-0000-4000-8000-000000000011" {
  Policies = ["nomad-servers"]
}

consul_token "5eed0000-0000-4000-8000-000000000012" {
  Policies = ["nomad-clients"]
}

consul_token "5eed0000-0000-4000-8000-000000000013" {
  Policies = ["consul-agents"]
}

consul_role "nomad-default-tasks" {
  Policies = ["shop-tasks"]
}

consul_auth_method "nomad-workloads" {
  JWKSURL          = "https://10.0.0.2:4646/.well-known/jwks.json"
  JWTSupportedAlgs = ["RS256"]
  BoundAudiences   = ["consul.io"]

  ClaimMappings {
    nomad_namespace = "nomad_namespace"
    nomad_job_id    = "nomad_job_id"
    nomad_service   = "nomad_service"
  }
}

consul_binding_rule "services" {
  BindType = "service"
  BindName = "${value.nomad_service}"
  Selector = "\"nomad_service\" in value"
}

consul_binding_rule "tasks" {
  BindType = "role"
  BindName = "nomad-${value.nomad_namespace}-tasks"
  Selector = "\"nomad_service\" not in value"
}

consul_intention "orders" {
  SourceName      = "orders-api"
  DestinationName = "orders-db"
  Action          = "allow"
}

consul_key "shop/table" {
  value = "orders"
}

vault_policy "shop-services" {
  path "kv/data/shop/*" {
    capabilities = ["read"]
  }
}

vault_policy "shop-database" {
  path "kv/data/shop/database" {
    capabilities = ["read"]
  }
}

vault_auth_method "jwt-nomad" {
  jwks_url           = "https://10.0.0.2:4646/.well-known/jwks.json"
  jwt_supported_algs = ["RS256"]
  default_role       = "nomad-workloads"
}

vault_role "nomad-workloads" {
  role_type               = "jwt"
  bound_audiences         = ["vault.io"]
  user_claim              = "/nomad_job_id"
  user_claim_json_pointer = true
  token_policies          = ["shop-services"]
  token_period            = "30m"
}

vault_role "database" {
  role_type               = "jwt"
  bound_audiences         = ["vault.io"]
  user_claim              = "/nomad_job_id"
  user_claim_json_pointer = true
  token_policies          = ["shop-database"]
  token_period            = "30m"

  bound_claims {
    nomad_job_id = "db"
  }
}

vault_secret "shop/database" {
  password = "lab-only-h4xq7"
}

vault_secret "shop/banner" {
  text = "welcome"
}

nomad_policy "report-settings" {
  namespace "default" {
    variables {
      path "shared/*" {
        capabilities = ["read"]
      }
    }
  }
}

nomad_variable "shared/reports" {
  currency = "EUR"
}
