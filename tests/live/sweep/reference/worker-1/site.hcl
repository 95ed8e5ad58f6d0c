client {
  node_class = "edge"

  meta {
    zone = "front"
  }
}
