//! Values as people type them are read right, or refused with the fix.

use std::{fmt::Display, str::FromStr};

use penstock_protocol::rules::{
    BadValue, CostSource, KeyPart, Limit, Percent, Span, StatusRange, parse_network,
};

#[track_caller]
fn assert_read_as<T: FromStr<Err = BadValue> + Display>(cases: &[(&str, &str)]) {
    for (typed, written) in cases {
        assert_eq!(typed.parse::<T>().map(|value| value.to_string()).as_deref(), Ok(*written));
    }
}

#[track_caller]
fn assert_refused<T: FromStr<Err = BadValue> + Display>(cases: &[(&str, &str)]) {
    for (typed, fix) in cases {
        match typed.parse::<T>() {
            Ok(value) => panic!("`{typed}` was read as {value}"),
            Err(error) => assert!(error.to_string().contains(fix), "`{typed}`: {error}"),
        }
    }
}

#[test]
fn limits_are_read_in_any_usual_spelling() {
    assert_read_as::<Limit>(&[
        ("100/minute", "100/min"),
        ("100 per min", "100/min"),
        (" 100 / MIN ", "100/min"),
        ("100 Requests Per Minute", "100/min"),
        ("100 a minute", "100/min"),
        ("100 req/60s", "100/min"),
        ("100rpm", "100/min"),
        ("10r/s", "10/s"),
        ("30r/m", "30/min"),
        ("10 QPS", "10/s"),
        ("1_000/h", "1000/hour"),
        ("1,000/hr", "1000/hour"),
        ("1.5k/s", "1500/s"),
        ("10k/day", "10000/day"),
        ("2M/month", "2000000/month"),
        ("2m/mo", "2000000/month"),
        ("5.0/s", "5/s"),
        ("10/30s", "10/30s"),
        ("10 every 5 minutes", "10/5m"),
        ("10/1h30m", "10/90m"),
        ("1/24h", "1/24h"),
        ("1/d", "1/day"),
        ("1/2w", "1/14d"),
        ("20", "20"),
        ("1e+06", "1000000"),
        ("Unlimited", "unlimited"),
    ]);
}

#[test]
fn doubtful_limits_are_refused_with_the_fix() {
    assert_refused::<Limit>(&[
        ("100/M", "minutes or months"),
        ("100/5M", "minutes or months"),
        ("0.2/s", "`1/5s`"),
        ("2.5/min", "`5/2m`"),
        ("1.000/h", "without a dot"),
        ("1,5/s", "`100/min`"),
        ("1/1d", "`/day` to follow the calendar, or `/24h`"),
        ("1/1 month", "`/month`"),
        ("1/3months", "`30d`"),
        ("1/year", "`365d`"),
        ("100/60", "has no unit"),
        ("100/", "needs a period"),
        ("10m", "`100/min`"),
        ("-1/s", "`100/min`"),
        ("none", "`100/min`"),
        ("10/fortnight", "not a unit of time"),
        ("99999999999999999999/s", "too large"),
    ]);
}

#[test]
fn spans_need_a_unit() {
    assert_read_as::<Span>(&[
        ("0", "0s"),
        ("1.5s", "1500ms"),
        ("15 Minutes", "15m"),
        ("1d", "24h"),
    ]);
    assert_refused::<Span>(&[
        ("30", "has no unit"),
        ("1h30", "has no unit"),
        ("1M", "minutes or months"),
        ("0.0001ms", "finer"),
        ("999999999999d", "too long"),
        ("", "`30s`"),
    ]);
}

#[test]
fn percentages_need_their_sign() {
    assert_read_as::<Percent>(&[("85 %", "85%"), ("0.5%", "0.5%")]);
    assert_refused::<Percent>(&[("0.85", "sign"), ("101%", "100%"), ("NaN%", "100%")]);
}

#[test]
fn statuses_are_single_or_ranges() {
    assert_read_as::<StatusRange>(&[("401", "401"), ("5XX", "5xx"), ("500 - 504", "500-504")]);
    assert_refused::<StatusRange>(&[("600", "5xx"), ("xxx", "5xx"), ("504-500", "5xx")]);
}

#[test]
fn only_header_names_lose_their_case() {
    assert_read_as::<KeyPart>(&[
        ("IP", "ip"),
        ("Header: X-Api-Key", "header:x-api-key"),
        ("Cookie:SID", "cookie:SID"),
        ("jwt:https://example.com/Tenant", "jwt:https://example.com/Tenant"),
    ]);
    assert_read_as::<CostSource>(&[("Response-Header: X-Used", "response_header:x-used")]);
    assert_refused::<KeyPart>(&[
        ("heder:x", "did you mean `header`"),
        ("header", "`header:NAME`"),
        ("ip, path", "write a list"),
        ("ip:4", "takes no name"),
    ]);
}

#[test]
fn addresses_become_ranges() {
    for (typed, range) in [
        ("192.0.2.1", "192.0.2.1/32"),
        ("2001:DB8::1", "2001:db8::1/128"),
        ("::ffff:192.0.2.1", "192.0.2.1/32"),
        ("::ffff:192.0.2.0/120", "192.0.2.0/24"),
        ("10.1.2.3/8", "10.0.0.0/8"),
    ] {
        assert_eq!(parse_network(typed).unwrap().to_string(), range);
    }
    for typed in ["010.0.0.1", "10.0.0.0/33", "10.0.*.*", "192.0.2.1:80"] {
        assert!(parse_network(typed).is_err(), "{typed}");
    }
}
