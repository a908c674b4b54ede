//! The result of one case. Scripts rely on the JSON keys, so keys may be added but never changed.

use serde_json::Value;

pub struct Report {
    pub json: Value,
    pub text: String,
}

/// The median of a figure over the rounds. Callers compute ratios within each round, because a
/// machine's speed drifts between rounds.
pub fn median<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    percentile(rounds.iter().map(figure).collect(), 0.5)
}

pub fn percentile(mut all: Vec<f64>, part: f64) -> f64 {
    all.sort_by(f64::total_cmp);
    let place = all.len().saturating_sub(1) as f64 * part;
    let at = |place: f64| all.get(place as usize).copied().unwrap_or(0.0);
    at(place.floor()).midpoint(at(place.ceil()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_come_from_the_sorted_figures() {
        let rounds = [[100.0, 90.0], [400.0, 200.0], [200.0, 160.0]];
        assert_eq!(median(&rounds, |round| round[1] / round[0]), 0.8);
        assert_eq!(median(&rounds[..2], |round| round[1]), 145.0);
        assert_eq!(
            percentile((0..=100).rev().map(f64::from).collect(), 0.99),
            99.0
        );
    }
}
