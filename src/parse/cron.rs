//! How often a cron schedule fires.

use jiff::SignedDuration;

/// The longest that a schedule can go without firing, or a little more.
pub fn longest_gap(schedule: &str) -> Option<SignedDuration> {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    let schedule = match schedule.trim() {
        "@hourly" => "0 * * * *",
        "@daily" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        fields => fields,
    };
    let (second, [minute, hour, day, month, weekday]) =
        match schedule.split_whitespace().collect::<Vec<_>>()[..] {
            [a, b, c, d, e] | [a, b, c, d, e, _] => ("0", [a, b, c, d, e]),
            [second, a, b, c, d, e, _] => (second, [a, b, c, d, e]),
            _ => return None,
        };
    // The coarsest field that is restricted decides: by its step, or else by its whole cycle.
    let fields = [
        (month, 31 * DAY, 366 * DAY),
        (day, DAY, 62 * DAY),
        (weekday, DAY, 7 * DAY),
        (hour, HOUR, DAY),
        (minute, MINUTE, HOUR),
        (second, 1, MINUTE),
    ];
    let restricted = fields.into_iter().find(|(field, ..)| !matches!(*field, "*" | "?"));
    Some(SignedDuration::from_secs(restricted.map_or(1, |(field, unit, cycle)| {
        field
            .strip_prefix("*/")
            .and_then(|step| step.parse::<u16>().ok())
            .map_or(cycle, |step| unit * i64::from(step.max(1)))
    })))
}

#[cfg(test)]
mod tests {
    use super::longest_gap;

    #[test]
    fn the_coarsest_restricted_field_decides() {
        let cases = [
            ("*/15 * * * *", 900),
            ("0 9-17 * * *", 86_400),
            ("@weekly", 604_800),
            ("*/5 * * * * * *", 5),
            ("* * * * *", 60),
        ];
        for (schedule, seconds) in cases {
            assert_eq!(longest_gap(schedule).unwrap().as_secs(), seconds, "{schedule}");
        }
        assert_eq!(longest_gap("often"), None);
    }
}
