//! What an agent makes of its configuration files.
