//! How often a cron schedule fires.

use croner::parser::{CronParser, Seconds};
use itertools::Itertools;
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// The longest that a schedule goes without firing. `None` for one that Nomad would refuse.
pub fn longest_gap(schedule: &str) -> Option<SignedDuration> {
    // Nomad takes a sixth field for the year, where croner would take the first for seconds.
    let (time, date) = match schedule.split_whitespace().collect_vec()[..] {
        [nickname] => return longest(&firings(nickname, DAY * 800)?),
        [minute, hour, day, month, weekday] | [minute, hour, day, month, weekday, _] => {
            (["0", minute, hour], [day, month, weekday])
        }
        [second, minute, hour, day, month, weekday, _] => {
            ([second, minute, hour], [day, month, weekday])
        }
        _ => return None,
    };
    // Times and dates are gone through apart, because together they can be millions.
    let times = firings(&format!("{} * * *", time.join(" ")), DAY)?;
    let days = firings(&format!("0 0 0 {}", date.join(" ")), DAY * 366 * 5)?;
    let between_days = longest(&days)? - times.last()?.duration_since(*times.first()?);
    Some(between_days.max(longest(&times).unwrap_or_default()))
}

/// From the start of a leap year, so that every date comes up.
fn firings(schedule: &str, span: SignedDuration) -> Option<Vec<DateTime>> {
    let parser = CronParser::builder().seconds(Seconds::Optional).sloppy_ranges(true).build();
    let start = datetime(2024, 1, 1, 0, 0, 0, 0);
    let all = parser.parse(schedule).ok()?.iter_from(start, croner::Direction::Forward);
    Some(all.take_while(|time| time.duration_since(start) < span).collect())
}

fn longest(times: &[DateTime]) -> Option<SignedDuration> {
    times.iter().tuple_windows().map(|(before, after)| after.duration_since(*before)).max()
}

#[cfg(test)]
mod tests {
    use super::longest_gap;

    #[test]
    fn each_form_of_nomads_dialect_has_its_gap() {
        const HOUR: i64 = 3600;
        let cases = [
            ("* * * * *", 60),
            ("*/15 * * * *", 900),
            ("5/15 * * * *", 900),
            ("0,30 * * * *", 1800),
            ("0 9-17 * * *", 16 * HOUR),
            ("0 9 ? * MON-FRI", 72 * HOUR),
            ("0 0 L * *", 31 * 24 * HOUR),
            ("0 0 * * 5#1", 35 * 24 * HOUR),
            ("0 0 29 2 *", 1461 * 24 * HOUR),
            ("@weekly", 168 * HOUR),
            ("@yearly", 366 * 24 * HOUR),
            ("*/5 * * * * *", 300),
            ("*/5 * * * * * *", 5),
        ];
        for (schedule, seconds) in cases {
            assert_eq!(longest_gap(schedule).map(|gap| gap.as_secs()), Some(seconds), "{schedule}");
        }
        for refused in ["often", "", "61 * * * *", "0 0 30 2 *"] {
            assert_eq!(longest_gap(refused), None, "{refused}");
        }
    }
}
