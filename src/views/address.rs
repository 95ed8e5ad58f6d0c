//! The tables of `nclu address`.
