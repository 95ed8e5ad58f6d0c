//! The tables of `nclu template`.
