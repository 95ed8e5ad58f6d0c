//! How many more allocations fit on a node, for each limited resource.

use std::collections::HashMap;

use super::need::{Bound, Holder};
use super::{
    Need, PlacementRequest, Resource, Share, Supply, Unmet, device, distinct, host_volume, ports,
};
use crate::facts::{Seen, all_seen};
use crate::snapshot::nomad::{Allocated, AllocatedTask, Lifecycle, Node, Task};
use crate::snapshot::{Failure, FailureKind};

pub(super) fn bounds(request: &PlacementRequest, node: &Node) -> Seen<Vec<Bound>> {
    bounds_beside(&holders(request, node)?, request, node)
}

pub(super) fn bounds_beside(
    holders: &[Holder],
    request: &PlacementRequest,
    node: &Node,
) -> Seen<Vec<Bound>> {
    let mut bounds = resources(request, node, holders);
    bounds.extend(ports::bounds(request, node, holders));
    bounds.extend(host_volume::writer_bounds(request, node, holders)?);
    bounds.extend(device::bounds(request.group, node, holders));
    bounds.extend(distinct::hosts(request.group, holders));
    Ok(bounds)
}

/// An allocation that is stopping keeps its resources until it has ended.
fn holders<'a>(request: &PlacementRequest<'a>, node: &Node) -> Seen<Vec<Holder<'a>>> {
    let cluster = request.cluster;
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
        .filter(|alloc| !alloc.has_ended() && !request.demand.replaced.contains(&alloc.id));
    let changed = || {
        cluster.mark_not_checked(
            "the resources in use",
            Failure::new(FailureKind::Other, "the allocations changed while nclu read them"),
        )
    };
    all_seen(holding.map(|alloc| {
        Ok((alloc, &reservations[*index.get(&alloc.id).ok_or_else(changed)?].allocated_resources))
    }))
}

fn resources(request: &PlacementRequest, node: &Node, holders: &[Holder]) -> Vec<Bound> {
    let (all, reserved) = (&node.node_resources, &node.reserved_resources);
    let per_core = all.cpu.cpu_shares / all.cpu.total_cpu_cores.max(1);
    let tasks = &request.group.tasks;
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
            peak_cpu(request, asked_cpu),
            all.cpu.cpu_shares.saturating_sub(reserved.cpu.cpu_shares),
            used(&|held| {
                let tasks =
                    tasks_with_lifecycle(held).map(|(lifecycle, AllocatedTask { cpu, .. })| {
                        (lifecycle, cpu.cpu_shares, !cpu.reserved_cores.is_empty())
                    });
                peak_cpu(request, tasks)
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
            peak(request, asked_memory),
            all.memory.mb.saturating_sub(reserved.memory.mb),
            used(&|held| {
                peak(
                    request,
                    tasks_with_lifecycle(held).map(|(lifecycle, task)| (lifecycle, task.memory.mb)),
                )
            }),
        ),
        (
            Resource::Disk,
            request.group.ephemeral_disk.size_mb,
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
            format!("{total} in total")
        } else {
            format!("{free} free of {total}")
        };
        Bound {
            room: (free / asked) as usize,
            unmet: Unmet {
                temporary: total >= asked,
                free: Some(free),
                ..Need::Resource(resource, asked).unmet(has)
            },
            share: Share { supply: Supply::Resource(resource), free, asked },
        }
    };
    rows.into_iter().filter(|(_, asked, ..)| *asked > 0).map(bound).collect()
}

fn sum(amounts: impl IntoIterator<Item = i64>) -> i64 {
    amounts.into_iter().fold(0, i64::saturating_add)
}

fn tasks_with_lifecycle(
    held: &Allocated,
) -> impl Iterator<Item = (Option<&Lifecycle>, &AllocatedTask)> {
    let lifecycle = |name| held.task_lifecycles.get(name).and_then(Option::as_ref);
    held.tasks.iter().map(move |(name, task)| (lifecycle(name), task))
}

/// From Nomad 1.9.2, a task with reserved cores keeps their MHz for the allocation's lifetime.
fn peak_cpu<'a>(
    request: &PlacementRequest,
    tasks: impl Iterator<Item = (Option<&'a Lifecycle>, i64, bool)>,
) -> i64 {
    let (kept, shared): (Vec<_>, Vec<_>) =
        tasks.partition(|&(.., has_cores)| has_cores && request.since([1, 9, 2]));
    let shared = peak(request, shared.into_iter().map(|(lifecycle, mhz, _)| (lifecycle, mhz)));
    sum(kept.into_iter().map(|(_, mhz, _)| mhz)).saturating_add(shared)
}

/// Tasks that never run at the same time share their reservation.
fn peak<'a>(
    request: &PlacementRequest,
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
    let [sidecars, prestart, main, poststart, poststop] = phases;
    match request.since([1, 9, 2]) {
        true => sum([sidecars, prestart.max(sum([main, poststart]))]).max(poststop),
        false => sum([sidecars, prestart.max(main).max(poststop)]),
    }
}
