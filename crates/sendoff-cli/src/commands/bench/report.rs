//! The result. The JSON's keys are an interface: add to them, and change none.

use serde_json::{Value, json};

use super::tables::PAYLOAD_BYTES;
use crate::output::{columns, count};

#[derive(Clone, Copy)]
pub struct Case {
    key: &'static str,
    pub title: &'static str,
}

pub const CASES: [Case; 4] = [
    Case {
        key: "floor",
        title: "The floor",
    },
    Case {
        key: "textbook",
        title: "The textbook poller",
    },
    Case {
        key: "many_aggregates",
        title: "Sendoff, 10,000 aggregates",
    },
    Case {
        key: "one_aggregate",
        title: "Sendoff, one aggregate",
    },
];

/// Messages a second, for each of the [`CASES`].
pub type Round = [f64; 4];

/// A case's rate, and its ratios to the two baselines. A ratio compares within one round, since
/// a machine's speed drifts.
fn medians(rounds: &[Round], case: usize) -> [f64; 3] {
    let median = |figure: &dyn Fn(&Round) -> f64| {
        let mut all: Vec<_> = rounds.iter().map(figure).collect();
        all.sort_by(f64::total_cmp);
        all[(all.len() - 1) / 2].midpoint(all[all.len() / 2])
    };
    [
        median(&|round| round[case]),
        median(&|round| round[case] / round[0]),
        median(&|round| round[case] / round[1]),
    ]
}

pub fn text(messages: u64, rounds: &[Round]) -> String {
    let rows = CASES.iter().enumerate().map(|(index, case)| {
        let [rate, of_floor, of_textbook] = medians(rounds, index);
        [
            case.title.to_owned(),
            format!("{rate:.0}"),
            format!("{of_floor:.2}"),
            format!("{of_textbook:.1}"),
        ]
    });
    format!(
        "{}\n\nMedians of {}, with {messages} messages of {PAYLOAD_BYTES} bytes. Every message arrived once, and in order.",
        columns(
            ["CASE", "A SECOND", "OF THE FLOOR", "TIMES THE TEXTBOOK"],
            rows
        ),
        count(rounds.len() as u64, "round"),
    )
}

pub fn json(messages: u64, rounds: &[Round]) -> Value {
    let mut report =
        json!({"messages": messages, "payload_bytes": PAYLOAD_BYTES, "rounds": rounds.len()});
    for (index, case) in CASES.iter().enumerate() {
        let [rate, of_floor, of_textbook] = medians(rounds, index);
        report[case.key] =
            json!({"per_second": rate, "of_floor": of_floor, "of_textbook": of_textbook});
    }
    report
}

#[cfg(test)]
mod tests {
    #[test]
    fn ratios_are_taken_within_each_round() {
        let rounds = [
            [100.0, 10.0, 90.0, 0.0],
            [400.0, 10.0, 200.0, 0.0],
            [200.0, 40.0, 160.0, 0.0],
        ];
        assert_eq!(super::medians(&rounds, 2), [160.0, 0.8, 9.0]);
        assert_eq!(super::medians(&rounds[..2], 2)[0], 145.0);
    }
}
