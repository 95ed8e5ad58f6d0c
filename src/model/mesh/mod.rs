//! The path of a call through the service mesh.
