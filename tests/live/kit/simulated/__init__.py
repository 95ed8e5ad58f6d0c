"""Simulated clients of one real Nomad server and one real Consul server.

The servers, the scheduler and every HTTP answer are real. The clients are not: this package makes
the RPC calls that a Nomad client makes, and writes to Consul's catalog what that client's Consul
agent would write.

Where they differ from real ones:
- No agent runs at a node's address, directly or through the server.
- The nodes are in Consul's catalog but not in its gossip pool (/v1/agent/members). Consul removes
  any such node that has a `serfHealth` check, so theirs is named `simulatedHealth`.
- Checks in Consul have an empty `Type`, and their IDs have Nomad's form but not its hash.
- Nothing has a history: no dead allocations, no old job versions, three events for each task.
"""
