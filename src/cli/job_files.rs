//! Finding and reading job files, with their variables.
