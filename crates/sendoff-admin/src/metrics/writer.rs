//! Writes a metric with all its series, which the Prometheus format requires to be together.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use sendoff::Histogram;

pub(super) type Labels<'a> = Vec<(&'static str, &'a str)>;

/// The labels of a destination's series, with an optional extra label.
pub(super) fn destination_labels<'a>(
    table: &'a str,
    destination: &'a str,
    more: Option<(&'static str, &'a str)>,
) -> Labels<'a> {
    let both = [("table", table), ("destination", destination)];
    both.into_iter().chain(more).collect()
}

pub(super) struct Writer<'e>(pub DescriptorEncoder<'e>);

impl Writer<'_> {
    pub fn gauge<'a>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a>, f64)>,
    ) -> fmt::Result {
        self.metric(name, help, MetricType::Gauge, series, |encoder, value| {
            encoder.encode_gauge(&value)
        })
    }

    /// The encoder appends `_total` to the name.
    pub fn counter<'a>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a>, u64)>,
    ) -> fmt::Result {
        self.metric(name, help, MetricType::Counter, series, |encoder, value| {
            encoder.encode_counter::<NoLabelSet, _, u64>(&value, None)
        })
    }

    pub fn histogram<'a>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a>, &'a Histogram)>,
    ) -> fmt::Result {
        self.metric(
            name,
            help,
            MetricType::Histogram,
            series,
            |encoder, times| {
                let buckets = times.buckets().map(|(end, n)| (end.as_secs_f64(), n));
                let (sum, buckets) = (times.sum().as_secs_f64(), Vec::from_iter(buckets));
                encoder.encode_histogram::<NoLabelSet>(sum, times.count(), &buckets, None)
            },
        )
    }

    fn metric<'a, V>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (Labels<'a>, V)>,
        encode: impl Fn(&mut MetricEncoder, V) -> fmt::Result,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        if series.peek().is_none() {
            return Ok(());
        }
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        series.try_for_each(|(labels, value)| encode(&mut metric.encode_family(&labels)?, value))
    }
}
