//! Everything that was seen, and for everything else why not. No I/O.
