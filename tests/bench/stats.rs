//! Order statistics. Noise on a shared machine has a long tail, so means are never used.

/// The value below which `share` of `values` lie, interpolated. NaN when there are none.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let Some(last) = sorted.len().checked_sub(1) else { return f64::NAN };
    let rank = share * last as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// About three significant digits, with thousands apart.
pub fn figure(value: f64) -> String {
    match value.abs() {
        size if size >= 1_000.0 && value.fract() != 0.0 => figure(value.round()),
        size if size >= 1_000.0 => {
            format!("{},{:03}", figure((value / 1_000.0).trunc()), size as u64 % 1_000)
        }
        size if size >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
        size if size >= 10.0 => format!("{value:.1}"),
        size if size >= 1.0 => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}
