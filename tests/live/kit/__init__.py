"""What scenarios are built from: agent layouts, jobs, tokens, and probes of the result."""
