job "NAME" {
  datacenters = ["dc1"]
  group "ingress" {
    network {
      mode = "bridge"
      port "inbound" {
        static = 8080
      }
    }
    service {
      name = "ingress"
      port = "inbound"
      connect {
        gateway {
          proxy {
            connect_timeout               = "3s"
            envoy_gateway_no_default_bind = true
            envoy_gateway_bind_addresses "public" {
              address = "0.0.0.0"
              port    = 8080
            }
          }
          ingress {
            tls {
              enabled         = true
              tls_min_version = "TLSv1_2"
              sds { # since 1.7.7
                cluster_name  = "certs"
                cert_resource = "shop"
              }
            }
            listener {
              port     = 8080
              protocol = "http"
              service {
                name            = "api"
                hosts           = ["api.example"]
                max_connections = 100 # since 1.7.7
                request_headers { # since 1.7.7
                  remove = ["X-Debug"]
                  add {
                    via = "ingress"
                  }
                }
              }
            }
          }
        }
      }
    }
  }
  group "terminating" {
    network {
      mode = "bridge"
    }
    service {
      name = "egress"
      connect {
        gateway {
          proxy {
            envoy_dns_discovery_type = "LOGICAL_DNS"
          }
          terminating {
            service {
              name      = "billing"
              ca_file   = "/certs/ca.pem"
              cert_file = "/certs/cert.pem"
              key_file  = "/certs/key.pem"
              sni       = "billing.example"
            }
          }
        }
      }
    }
  }
  group "mesh" {
    network {
      mode = "host"
      port "wan" {}
    }
    service {
      name = "mesh-gateway"
      port = "wan"
      connect {
        gateway {
          mesh {}
        }
      }
    }
  }
}
