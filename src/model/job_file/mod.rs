//! A job file as the servers would store it.
