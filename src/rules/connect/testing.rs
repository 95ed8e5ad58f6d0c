//! Jobs for the mesh rules' tests.
