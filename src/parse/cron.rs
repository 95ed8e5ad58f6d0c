//! Whether Nomad accepts a cron schedule, and how often the schedule fires.

use croner::parser::{CronParser, Seconds};
use itertools::Itertools;
use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};

const DAY: SignedDuration = SignedDuration::from_hours(24);

const NICKNAMES: [&str; 6] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@hourly"];
const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: &'static str,
    pub min: u32,
    pub max: u32,
    pub max_step: u32,
    words: &'static str,
}

const fn field(name: &'static str, min: u32, max: u32, max_step: u32) -> Field {
    Field { name, min, max, max_step, words: "" }
}

const FIELDS: [Field; 7] = [
    field("second", 0, 59, 59),
    field("minute", 0, 59, 59),
    field("hour", 0, 23, 23),
    field("day", 1, 31, 31),
    Field { words: MONTHS, ..field("month", 1, 12, 12) },
    Field { words: WEEKDAYS, ..field("weekday", 0, 7, 6) },
    field("year", 1970, 2099, 59),
];

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    TooFewFields,
    Field(Field),
}

/// Why Nomad would refuse a schedule.
pub fn refusals(schedule: &str) -> Vec<Refusal> {
    let written = schedule.split_whitespace().collect_vec();
    if NICKNAMES.iter().any(|nickname| schedule.contains(nickname)) {
        return Vec::new();
    }
    if written.len() < 5 {
        return vec![Refusal::TooFewFields];
    }
    // A sixth field is the year. Only seven fields start with the second.
    let fields = FIELDS.into_iter().skip(usize::from(written.len() < 7)).zip(written);
    let wrong = fields.filter(|(field, text)| !field.accepts(&text.to_lowercase()));
    wrong.map(|(field, _)| Refusal::Field(field)).collect()
}

impl Field {
    fn accepts(&self, text: &str) -> bool {
        let entries = text.split(',').filter(|entry| !entry.is_empty());
        // In most fields, Nomad does not read what follows a wildcard.
        let reads_on =
            |entry: &&str| !matches!(*entry, "*" | "?") || matches!(self.name, "day" | "weekday");
        entries.clone().next().is_some()
            && entries.take_while(reads_on).all(|entry| self.is_entry(entry))
    }

    fn is_entry(&self, entry: &str) -> bool {
        let is_range = |text: &str| text.splitn(2, '-').all(|end| self.is_value(end));
        let is_before = |suffix| entry.strip_suffix(suffix).is_some_and(|it| self.is_value(it));
        match (self.name, entry.split_once('/'), entry.split_once('#')) {
            _ if matches!(entry, "*" | "?") || is_range(entry) => true,
            (_, Some((range, step)), _) => {
                (range == "*" || is_range(range)) && is_number(step, 1, self.max_step)
            }
            ("day", ..) => matches!(entry, "l" | "lw") || is_before('w'),
            ("weekday", _, Some((day, week))) => self.is_value(day) && is_number(week, 1, 5),
            ("weekday", ..) => is_before('l'),
            _ => false,
        }
    }

    fn is_value(&self, text: &str) -> bool {
        let is_word = |word: &str| word == text || word[..3] == *text;
        is_number(text, self.min, self.max) || self.words.split_whitespace().any(is_word)
    }
}

fn is_number(text: &str, min: u32, max: u32) -> bool {
    let digits = if min < 100 { 2 } else { 4 };
    text.len() <= digits && text.parse().is_ok_and(|number| (min..=max).contains(&number))
}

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
    use super::{longest_gap, refusals};

    #[test]
    fn only_nomads_dialect_is_accepted() {
        for (wrong, right) in [
            ("0 0 * * */7", "0 0 * * */6"),
            ("@reboot", "@daily"),
            ("0 0 * * MON-FIR", "0 0 * * MON-friday"),
            ("0 0 * * 5#6", "0 0 * * 5#5,7L"),
            ("0 0 32W * *", "0 0 15W,L,LW * *"),
            ("0 0 * * * 5", "0 0 * * * 2030"),
            ("H * * * *", "5/15 * ? jan-mar/2 *"),
        ] {
            assert_eq!((refusals(wrong).len(), refusals(right)), (1, vec![]), "{wrong}");
        }
    }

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
