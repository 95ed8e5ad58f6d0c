//! What a template's queries return.
