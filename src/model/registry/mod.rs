//! What is registered for each allocation, in either provider.
