//! Which address the scheduler, the network, the registry and each check hold.
