//! Numbers, durations and names as they are shown.

use penstock_protocol::api::Key;

/// `25,000,000,000`: every digit, for figures that must be exact.
pub fn exact(count: u64) -> String {
    let digits = count.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `0.25`, `12.5`, `980`, `1.25k`: three significant digits at most.
pub fn short(value: f64) -> String {
    if value > 0.0 && value < 0.000_5 {
        return "<0.001".to_owned();
    }
    let (mut scaled, mut units) = (value, ["k", "M", "G", "T", "P"].into_iter());
    let mut unit = "";
    while scaled >= 999.5
        && let Some(next) = units.next()
    {
        (scaled, unit) = (scaled / 1000.0, next);
    }
    let precision = match scaled {
        100.0.. => 1.0,
        10.0.. => 10.0,
        0.1.. => 100.0,
        _ => 1000.0,
    };
    format!("{}{unit}", (scaled * precision).round() / precision)
}

/// A total in a table: exact while it is easy to read.
pub fn total(count: u64) -> String {
    if count < 100_000 { exact(count) } else { short(count as f64) }
}

/// A share from 0 to 1. Only none is `0%`, and only all is `100%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        ..=0.0 => "0%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        100.0.. => "100%".to_owned(),
        percent => format!("{}%", ((percent * 10.0).round() / 10.0).min(99.9)),
    }
}

pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// `45 s`, `12 min`, `3 h`, `2 days`.
pub fn duration(millis: u64) -> String {
    let rounded = |unit: u64| millis.saturating_add(unit / 2) / unit;
    match millis {
        ..1_000 => format!("{millis} ms"),
        1_000..90_000 => format!("{} s", rounded(1_000)),
        90_000..5_400_000 => format!("{} min", rounded(60_000)),
        5_400_000..172_800_000 => format!("{} h", rounded(3_600_000)),
        _ => format!("{} days", rounded(86_400_000)),
    }
}

pub fn ago(millis: u64) -> String {
    if millis < 3_000 { "just now".to_owned() } else { format!("{} ago", duration(millis)) }
}

/// `1 proxy`, `2 proxies`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{} {}", exact(count as u64), if count == 1 { one } else { many })
}

/// `a, b, c and 4 more`.
pub fn some_of(names: &[&str]) -> String {
    const SHOWN: usize = 3;
    match names {
        [] => String::new(),
        [only] => (*only).to_owned(),
        [first @ .., last] if names.len() <= SHOWN => format!("{} and {last}", first.join(", ")),
        _ => format!("{} and {} more", names[..SHOWN].join(", "), names.len() - SHOWN),
    }
}

/// A label that shows nothing of its key, or is not known, is told apart by its fingerprint.
pub fn client_name(key: &Key) -> String {
    if key.label.split(" · ").any(|part| matches!(part, "" | "…")) {
        format!("{} #{:.8}", key.label, key.fingerprint.to_string()).trim_start().to_owned()
    } else {
        key.label.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_counts_keep_every_digit() {
        assert_eq!(exact(25_000_000_000), "25,000,000,000");
        assert_eq!(exact(1 << 53), "9,007,199,254,740,992");
        assert_eq!(exact(999), "999");
    }

    #[test]
    fn short_numbers_round_into_the_next_unit() {
        let shown = [0.0, 0.000_01, 0.016_7, 12.54, 999.4, 999.6, 1_250.0, 999_999.0].map(short);
        assert_eq!(shown, ["0", "<0.001", "0.017", "12.5", "999", "1k", "1.25k", "1M"]);
    }

    #[test]
    fn a_share_never_rounds_to_none_or_all() {
        let shown = [0.0, 0.000_01, 0.256, 0.999_99, 1.0].map(percent);
        assert_eq!(shown, ["0%", "<0.1%", "25.6%", "99.9%", "100%"]);
    }

    #[test]
    fn clients_with_nothing_to_show_can_be_told_apart() {
        let fingerprint = penstock_protocol::Fingerprint(0x9c11_85a5 << 96);
        let name = |label: &str| {
            client_name(&Key { label: label.to_owned(), fingerprint, ..Key::default() })
        };
        let shown = ["", "…", "… · GET", "…7f3a"].map(name);
        assert_eq!(shown, ["#9c1185a5", "… #9c1185a5", "… · GET #9c1185a5", "…7f3a"]);
    }

    #[test]
    fn long_lists_of_names_are_cut() {
        assert_eq!(some_of(&["a", "b"]), "a and b");
        assert_eq!(some_of(&["a", "b", "c", "d", "e"]), "a, b, c and 2 more");
    }
}
