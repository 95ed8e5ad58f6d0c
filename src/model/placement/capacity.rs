//! How many more allocations a node takes, by each thing that runs out.

use std::collections::HashMap;

use itertools::Itertools;

use super::need::{Bound, Holder};
use super::{Actual, Need, PlacementRequest, Resource, Unmet, constraint, device, distinct};
use crate::facts::{JobKey, Seen, all_seen};
use crate::snapshot::nomad::{
    Allocated, AllocatedTask, Lifecycle, Node, NodeNetworking, Port, Task,
};
use crate::snapshot::{Failure, FailureKind};

pub(super) fn bounds(placing: &PlacementRequest, node: &Node) -> Seen<Vec<Bound>> {
    let holders = holders(placing, node)?;
    let static_ports =
        placing.group.ports().filter(|port| port.value > 0 && !port.ignore_collision);
    let mut bounds = resources(placing, node, &holders);
    bounds.extend(static_ports.filter_map(|wanted| port(placing, wanted, node, &holders)));
    bounds.extend(device::bounds(placing.group, node, &holders));
    bounds.extend(distinct::hosts(placing.group, &holders));
    Ok(bounds)
}

/// An allocation that is stopping holds its share until it has ended.
fn holders<'a>(placing: &PlacementRequest<'a>, node: &Node) -> Seen<Vec<Holder<'a>>> {
    let cluster = placing.cluster;
    let (allocs, reservations) = (cluster.allocs_on(&node.id), cluster.reservations()?);
    let index = cluster.cached("reservations by id", || {
        Ok(reservations
            .iter()
            .enumerate()
            .map(|(at, held)| (held.id.clone(), at))
            .collect::<HashMap<_, _>>())
    })?;
    let holding = allocs?
        .into_iter()
        .filter(|alloc| !alloc.has_ended() && !placing.demand.replaced.contains(&alloc.id));
    let changed = || {
        cluster.cannot_judge(
            "the resources in use",
            Failure::new(FailureKind::Other, "they changed while they were read"),
        )
    };
    all_seen(holding.map(|alloc| {
        Ok((alloc, &reservations[*index.get(&alloc.id).ok_or_else(changed)?].allocated_resources))
    }))
}

fn resources(placing: &PlacementRequest, node: &Node, holders: &[Holder]) -> Vec<Bound> {
    let (all, reserved) = (&node.node_resources, &node.reserved_resources);
    let per_core = all.cpu.cpu_shares / all.cpu.total_cpu_cores.max(1);
    let tasks = &placing.group.tasks;
    let used =
        |amount: &dyn Fn(&Allocated) -> i64| sum(holders.iter().map(|(_, held)| amount(held)));
    let asked_cpu = tasks.iter().map(|Task { lifecycle, resources, .. }| match resources.cores {
        ..=0 => (lifecycle.as_ref(), resources.cpu, false),
        cores => (lifecycle.as_ref(), cores.saturating_mul(per_core), true),
    });
    let asked_memory = tasks.iter().map(|Task { lifecycle, resources, .. }| {
        (lifecycle.as_ref(), resources.memory_mb.saturating_add(resources.secrets_mb))
    });
    let cores = all
        .cpu
        .reservable_cpu_cores
        .iter()
        .filter(|core| !reserved.cpu.reserved_cores.contains(core));
    let rows = [
        (
            Resource::Cpu,
            peak_cpu(placing, asked_cpu),
            all.cpu.cpu_shares.saturating_sub(reserved.cpu.cpu_shares),
            used(&|held| {
                let tasks = staged(held).map(|(lifecycle, AllocatedTask { cpu, .. })| {
                    (lifecycle, cpu.cpu_shares, !cpu.reserved_cores.is_empty())
                });
                peak_cpu(placing, tasks)
            }),
        ),
        (
            Resource::Cores,
            sum(tasks.iter().map(|task| task.resources.cores)),
            cores.count() as i64,
            used(&|held| {
                held.tasks.values().map(|task| task.cpu.reserved_cores.len() as i64).sum()
            }),
        ),
        (
            Resource::Memory,
            peak(placing, asked_memory),
            all.memory.mb.saturating_sub(reserved.memory.mb),
            used(&|held| {
                peak(placing, staged(held).map(|(lifecycle, task)| (lifecycle, task.memory.mb)))
            }),
        ),
        (
            Resource::Disk,
            placing.group.ephemeral_disk.size_mb,
            all.disk.mb.saturating_sub(reserved.disk.mb),
            used(&|held| held.shared.disk_mb),
        ),
        (
            Resource::Allocations,
            (node.node_max_allocs > 0).into(),
            node.node_max_allocs as i64,
            holders.len() as i64,
        ),
    ];
    let bound = |(resource, asked, total, used): (Resource, i64, i64, i64)| {
        let free = total.saturating_sub(used).max(0);
        let has = if total < asked {
            format!("{total} in all")
        } else {
            format!("{free} free of {total}")
        };
        Bound {
            room: (free / asked) as usize,
            unmet: Unmet { for_now: total >= asked, ..Need::Resource(resource, asked).but(has) },
        }
    };
    rows.into_iter().filter(|(_, asked, ..)| *asked > 0).map(bound).collect()
}

fn sum(amounts: impl IntoIterator<Item = i64>) -> i64 {
    amounts.into_iter().fold(0, i64::saturating_add)
}

fn staged(held: &Allocated) -> impl Iterator<Item = (Option<&Lifecycle>, &AllocatedTask)> {
    let lifecycle = |name| held.task_lifecycles.get(name).and_then(Option::as_ref);
    held.tasks.iter().map(move |(name, task)| (lifecycle(name), task))
}

/// From Nomad 1.9.2, a task with cores of its own keeps their MHz for the allocation's whole life.
fn peak_cpu<'a>(
    placing: &PlacementRequest,
    tasks: impl Iterator<Item = (Option<&'a Lifecycle>, i64, bool)>,
) -> i64 {
    let (kept, shared): (Vec<_>, Vec<_>) =
        tasks.partition(|&(.., has_cores)| has_cores && placing.since([1, 9, 2]));
    let shared = peak(placing, shared.into_iter().map(|(lifecycle, mhz, _)| (lifecycle, mhz)));
    sum(kept.into_iter().map(|(_, mhz, _)| mhz)).saturating_add(shared)
}

/// Tasks that never run at the same time share their reservation.
fn peak<'a>(
    placing: &PlacementRequest,
    tasks: impl Iterator<Item = (Option<&'a Lifecycle>, i64)>,
) -> i64 {
    let mut phases = [0_i64; 5];
    for (lifecycle, amount) in tasks {
        let phase = match lifecycle.map(|lifecycle| (lifecycle.hook.as_str(), lifecycle.sidecar)) {
            Some(("prestart", true)) => 0,
            Some(("prestart", false)) => 1,
            Some(("poststart", _)) => 3,
            Some(("poststop", _)) => 4,
            _ => 2,
        };
        phases[phase] = phases[phase].saturating_add(amount);
    }
    let [sidecars, before, main, beside, after] = phases;
    match placing.since([1, 9, 2]) {
        true => sum([sidecars, before.max(sum([main, beside]))]).max(after),
        false => sum([sidecars, before.max(main).max(after)]),
    }
}

fn port(
    placing: &PlacementRequest,
    wanted: &Port,
    node: &Node,
    holders: &[Holder],
) -> Option<Bound> {
    let network = constraint::resolve(&wanted.host_network, node)
        .filter(|name| !name.is_empty())
        .unwrap_or("default");
    let addresses = node
        .node_resources
        .addresses()
        .map(|(_, address)| address)
        .filter(|address| address.alias == network);
    let addresses = addresses
        .unique_by(|address| &address.address)
        .take(if placing.since([1, 8, 3]) { usize::MAX } else { 1 })
        .collect_vec();
    let set_aside = |ranges: &str| ranges.split(',').any(|range| covers(range, wanted.value));
    let by_client = matches!(&node.reserved_resources.networks, NodeNetworking::Reserved { ports } if set_aside(ports));
    let in_the_way = addresses.iter().map(|address| {
        let by_network = node
            .node_resources
            .addresses()
            .any(|(_, a)| a.address == address.address && set_aside(&a.reserved_ports));
        if by_client || by_network {
            return Some((false, "reserved in the client's configuration".into()));
        }
        let (alloc, _) = holders.iter().find(|(_, held)| {
            held.ports().any(|taken| taken == (&address.address, wanted.value))
        })?;
        Some((
            true,
            Actual::PortHeld { alloc: alloc.short_id().to_owned(), job: JobKey::from(*alloc) },
        ))
    });
    let in_the_way = in_the_way.collect_vec();
    let room = in_the_way.iter().filter(|obstacle| obstacle.is_none()).count();
    let (for_now, has) = match in_the_way.into_iter().next()? {
        Some(obstacle) if room == 0 => obstacle,
        _ => (true, Actual::PortFree(room)),
    };
    Some(Bound { room, unmet: Unmet { for_now, ..Need::Port(wanted.value).but(has) } })
}

/// `22` or `8000-8100`.
fn covers(range: &str, port: i64) -> bool {
    let (low, high) = range.split_once('-').unwrap_or((range, range));
    matches!((low.trim().parse(), high.trim().parse()), (Ok(low), Ok(high)) if (low..=high).contains(&port))
}
