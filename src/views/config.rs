//! The tables of `nclu config`.
