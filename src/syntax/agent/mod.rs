//! Agent configuration as written: HCL 1 and JSON.
