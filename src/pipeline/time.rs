//! Times as text.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use crate::error::{Error, Result};

/// None of these can be taken for another day.
const DATE_FORMATS: [&str; 8] = [
    "%Y-%m-%d",
    "%Y.%m.%d",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%b %d, %Y",
    "%B %d, %Y",
];

/// The names to which RFC 2822 gives an offset.
const ZONES: [&str; 12] =
    ["UT", "UTC", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];

/// Reads a time in RFC 3339, a date in HTTP's form, or a plain date such as `2026-01-05`, `2026/1/5`
/// or `5 Jan 2026`. One without an offset is in UTC, and a date stands for its first moment.
///
/// # Errors
/// [`Error::InvalidArgument`] for anything else, `01/05/2026` included.
pub fn parse_time(text: &str) -> Result<SystemTime> {
    let written = text.trim().replace('/', "-");
    let local =
        written.strip_suffix("UTC").or(written.strip_suffix("utc")).unwrap_or(&written).trim();
    let has_year = local.split(|it: char| !it.is_ascii_digit()).any(|digits| digits.len() >= 4);
    // `Jan 2026` would pass for the 20th of January in the year 26.
    let is_whole = |date: &Date| local.contains(&format!("{:04}", date.year()));
    let date =
        || DATE_FORMATS.iter().find_map(|it| Date::strptime(it, local).ok().filter(is_whole));
    // Both parsers would take a zone that they do not know for UTC.
    let in_utc = || {
        let time = local.parse::<DateTime>().ok().or_else(|| date().map(DateTime::from))?;
        Offset::UTC.to_timestamp(time).ok().filter(|_| !local.contains('['))
    };
    let from_http = || {
        let zone = written.split_whitespace().skip_while(|word| !word.contains(':')).nth(1)?;
        let is_known = zone.starts_with(['+', '-']) || ZONES.contains(&&*zone.to_uppercase());
        Some(jiff::fmt::rfc2822::parse(&written).ok().filter(|_| is_known)?.timestamp())
    };
    let found = local.parse::<Timestamp>().ok().or_else(in_utc).or_else(from_http);
    found.filter(|_| has_year).and_then(|time| SystemTime::try_from(time).ok()).ok_or_else(|| {
        Error::InvalidArgument(format!(
            "{text:.60?} is no time, or could be more than one; write 2026-01-05 or 2026-01-05T14:30:00Z"
        ))
    })
}

/// A time in RFC 3339, in UTC and to the millisecond. `None` beyond the year 9999.
pub fn format_time(time: SystemTime) -> Option<String> {
    Some(format!("{:.3}", Timestamp::try_from(time).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let read = |text| parse_time(text).ok().and_then(format_time);
        for text in
            ["2026-01-05", " 2026/1/5 ", "2026-1-5", "20260105", "5 jan 2026", "January 5, 2026"]
        {
            assert_eq!(read(text).as_deref(), Some("2026-01-05T00:00:00.000Z"), "{text}");
        }
        for text in [
            "2026-01-05T14:30:00Z",
            "2026-01-05t14:30:00z",
            "2026-01-05 14:30",
            "2026-01-05 14:30:00 UTC",
            "2026-01-05T16:30:00+02:00",
            "Mon, 05 Jan 2026 14:30:00 GMT",
            "Mon, 05 Jan 2026 09:30:00 EST",
            "Mon, 05 Jan 2026 23:30:00 +0900 (JST)",
        ] {
            assert_eq!(read(text).as_deref(), Some("2026-01-05T14:30:00.000Z"), "{text}");
        }
        for text in [
            "01/05/2026",
            "26-01-05",
            "5.1.26",
            "2026",
            "2026-02-30",
            "yesterday",
            "",
            "Jan 2026",
            "March 2025",
            "Mon, 05 Jan 2026 14:30:00 JST",
            "2026-01-05T14:30:00[Asia/Tokyo]",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
