//! Devices, whose attributes carry units.

use itertools::Itertools;

use super::constraint::{Test, is_ordered};
use super::need::{Bound, Holder};
use super::{Need, Share, Supply, Unmet};
use crate::facts::Group;
use crate::snapshot::nomad::{Constraint, Device, DeviceRequest, Node};

pub fn bounds(group: Group, node: &Node, holders: &[Holder]) -> Vec<Bound> {
    let tasks = holders.iter().flat_map(|(_, held)| held.tasks.values());
    let taken = tasks.flat_map(|task| &task.devices).flat_map(|device| &device.ids).collect_vec();
    let models = &node.node_resources.devices;
    let count = |only_free: bool| {
        let of_model = |device: &Device| {
            let healthy = device.instances.iter().filter(|instance| instance.healthy);
            healthy.filter(|instance| !(only_free && taken.contains(&&instance.id))).count()
        };
        models.iter().map(of_model).collect_vec()
    };
    let (healthy, free) = (count(false), count(true));
    let requests = group.tasks.iter().flat_map(|task| &task.resources.devices).collect_vec();
    let demands = requests.iter().map(|request| DeviceDemand {
        count: request.count.max(1),
        models: models.iter().positions(|device| matches_request(device, request)).collect(),
    });
    let demands = demands.collect_vec();
    let bound = |(at, demand): (usize, &DeviceDemand)| {
        let best = demand.models.iter().map(|&model| (healthy[model], free[model])).max();
        let has = best.map_or("no matching device".to_owned(), |(all, free)| {
            format!("{free} free of {all} healthy")
        });
        let need = Need::Device(format!("{} ({})", requests[at].name, demand.count));
        let temporary = best.is_some_and(|(all, _)| all >= demand.count);
        let unmet = Unmet { temporary, by_design: best.is_none(), ..need.unmet(has) };
        let room = match allocate(&demands, free.clone()) {
            Some((rounds, short)) if short == at => rounds,
            _ => demand.models.iter().map(|&model| free[model] / demand.count).sum(),
        };
        let share = Share {
            supply: Supply::Devices(demand.models.clone()),
            free: demand.models.iter().map(|&model| free[model] as i64).sum(),
            asked: demand.count as i64,
        };
        Bound { room, unmet, share }
    };
    demands.iter().enumerate().map(bound).collect()
}

/// Where a node has several models of a type, the scheduler's choice of a model decides what is
/// left. Only the first allocation is then sure to get its devices.
pub fn mixed_models(group: Group, node: &Node) -> Vec<Share> {
    let requests = || group.tasks.iter().flat_map(|task| &task.resources.devices);
    let models = &node.node_resources.devices;
    let wanted = models.iter().filter(|model| requests().any(|it| matches_request(model, it)));
    let types = wanted.map(|model| &model.r#type).unique();
    let mixed = types.filter(|kind| models.iter().filter(|it| it.r#type == **kind).count() > 1);
    mixed.map(|kind| Supply::DeviceType(kind.clone()).for_each_alloc(1)).collect()
}

/// A device request, and the indexes of the node's matching models. All devices for one request
/// must be of the same model.
struct DeviceDemand {
    count: usize,
    models: Vec<usize>,
}

/// Tasks share the node's devices. Returns how many times all requests can be served, and the
/// index of the request that fails next.
fn allocate(demands: &[DeviceDemand], mut free: Vec<usize>) -> Option<(usize, usize)> {
    for (served, demand) in demands.iter().cycle().enumerate() {
        match demand.models.iter().find(|&&model| free[model] >= demand.count) {
            Some(&model) => free[model] -= demand.count,
            None => return Some((served / demands.len(), served % demands.len())),
        }
    }
    None
}

fn matches_request(device: &Device, request: &DeviceRequest) -> bool {
    let is_named = match request.name.splitn(3, '/').collect_vec()[..] {
        [kind] => kind == device.r#type,
        [vendor, kind] => vendor == device.vendor && kind == device.r#type,
        ref all => all == [&device.vendor, &device.r#type, &device.name],
    };
    is_named && request.constraints.iter().all(|constraint| meets(device, constraint))
}

fn meets(device: &Device, constraint: &Constraint) -> bool {
    let [left, right] =
        [&constraint.l_target, &constraint.r_target].map(|target| resolve(target, device));
    let compares =
        ["<", "<=", ">", ">=", "=", "==", "is", "!=", "not"].contains(&constraint.operand.as_str());
    match [&left, &right].map(|side| side.as_deref().map(quantity)) {
        [Some(Some((left, unit))), Some(Some((right, right_unit)))] if compares => {
            unit == right_unit && is_ordered(&constraint.operand, left.partial_cmp(&right))
        }
        [Some(Some(_)), Some(None)] | [Some(None), Some(Some(_))] if compares => false,
        _ => Test::new(constraint, false).passes(left.as_deref(), right.as_deref()),
    }
}

fn resolve(target: &str, device: &Device) -> Option<String> {
    let Some(name) = target.strip_prefix("${") else { return Some(target.to_owned()) };
    match name.strip_prefix("device.")?.trim_end_matches('}') {
        "ids" => Some(device.instances.iter().map(|instance| &instance.id).join(",")),
        "model" => Some(device.name.clone()),
        "vendor" => Some(device.vendor.clone()),
        "type" => Some(device.r#type.clone()),
        other => {
            let value = device.attributes.get(other.strip_prefix("attr.")?)?;
            let number = value
                .int
                .map(|int| int as f64)
                .or(value.float)
                .map(|number| format!("{number} {}", value.unit));
            number.or(value.string.clone()).or(value.bool.map(|flag| flag.to_string()))
        }
    }
}

/// `2 GiB` as a number of its base unit.
fn quantity(text: &str) -> Option<(f64, &'static str)> {
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let base = ["B/s", "B", "Hz", "W", ""].into_iter().find(|base| unit.ends_with(base))?;
    let prefix = unit.strip_suffix(base)?;
    let (step, prefix) =
        prefix.strip_suffix('i').map_or((1000_f64, prefix), |binary| (1024.0, binary));
    let power = ["m", "", "K", "M", "G", "T", "P", "E"]
        .iter()
        .position(|known| *known == prefix.replace('k', "K"))?;
    let number: f64 = number.trim().parse().ok()?;
    (!base.is_empty() || unit.is_empty()).then(|| (number * step.powi(power as i32 - 1), base))
}

#[cfg(test)]
mod tests {
    use super::{DeviceDemand, allocate, quantity};

    #[test]
    fn tasks_share_the_free_devices() {
        let demand = |count| DeviceDemand { count, models: vec![0] };
        assert_eq!(allocate(&[demand(1), demand(2)], vec![4]), Some((1, 1)));
        assert_eq!(allocate(&[demand(2)], vec![4]), Some((2, 0)));
    }

    #[test]
    fn units_of_one_kind_compare() {
        assert_eq!(quantity("2 GiB"), quantity("2048MiB"));
        assert_eq!(quantity("1.5 GHz"), Some((1.5e9, "Hz")));
        assert_eq!(quantity("4 "), Some((4.0, "")));
        assert_eq!(quantity("1080ti"), None);
    }
}
