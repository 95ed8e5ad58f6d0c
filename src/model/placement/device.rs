//! Devices, whose attributes carry units.

use itertools::Itertools;

use super::capacity::{Bound, Holder};
use super::constraint::{Test, is_ordered};
use super::{Need, Unmet};
use crate::model::Group;
use crate::snapshot::nomad::{Constraint, Device, DeviceRequest, Node};

pub fn bounds(group: Group, node: &Node, holders: &[Holder]) -> Vec<Bound> {
    let tasks = holders.iter().flat_map(|(_, held)| held.tasks.values());
    let taken = tasks.flat_map(|task| &task.devices).flat_map(|device| &device.ids).collect_vec();
    let bound = |request: &DeviceRequest| {
        let wanted = request.count.max(1);
        let suited = node.node_resources.devices.iter().filter(|device| suits(device, request));
        // One request is served by one model.
        let counts = suited.map(|device| {
            let healthy = device.instances.iter().filter(|instance| instance.healthy).collect_vec();
            (
                healthy.len(),
                healthy.iter().filter(|instance| !taken.contains(&&instance.id)).count(),
            )
        });
        let counts = counts.collect_vec();
        let (all, free) = counts.iter().copied().max().unwrap_or_default();
        let has = if counts.is_empty() {
            "none that matches".to_owned()
        } else {
            format!("{free} free of {all} healthy")
        };
        let need = Need::Device(format!("{} ({wanted})", request.name));
        let unmet = Unmet { for_now: all >= wanted, by_design: counts.is_empty(), ..need.but(has) };
        Bound { room: counts.iter().map(|(_, free)| free / wanted).sum(), unmet }
    };
    group.tasks.iter().flat_map(|task| &task.resources.devices).map(bound).collect()
}

fn suits(device: &Device, request: &DeviceRequest) -> bool {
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
        [Some(Some((left, unit))), Some(Some((right, same)))] if compares => {
            unit == same && is_ordered(&constraint.operand, left.partial_cmp(&right))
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
    use super::quantity;

    #[test]
    fn units_of_one_kind_compare() {
        assert_eq!(quantity("2 GiB"), quantity("2048MiB"));
        assert_eq!(quantity("1.5 GHz"), Some((1.5e9, "Hz")));
        assert_eq!(quantity("4 "), Some((4.0, "")));
        assert_eq!(quantity("1080ti"), None);
    }
}
