//! The tables of `nclu connect`.
