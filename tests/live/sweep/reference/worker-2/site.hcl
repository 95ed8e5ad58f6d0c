client {
  node_class = "storage"

  meta {
    zone = "back"
  }

  host_volume "orders-data" {
    path      = "/srv/orders"
    read_only = false
  }
}
