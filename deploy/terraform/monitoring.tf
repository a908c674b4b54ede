resource "aws_cloudwatch_metric_alarm" "pending" {
  for_each            = var.tables
  alarm_name          = "${var.name}-${each.key}-pending"
  alarm_description   = "Over 1,000 messages are waiting in ${each.key}, or no relay is reporting metrics. Run `sendoff status`."
  namespace           = local.namespace
  metric_name         = "OutboxPendingCount"
  dimensions          = { Table = each.key }
  statistic           = "Maximum"
  comparison_operator = "GreaterThanThreshold"
  threshold           = 1000
  period              = 60
  evaluation_periods  = 2
  # Missing data means that no relay is running, so nothing is being delivered.
  treat_missing_data = "breaching"
  alarm_actions      = var.alarm_actions
  ok_actions         = var.alarm_actions
}

resource "aws_cloudwatch_metric_alarm" "failures" {
  for_each            = var.tables
  alarm_name          = "${var.name}-${each.key}-failures"
  alarm_description   = "Over 10 % of the messages in ${each.key} fail. Run `sendoff list --group-by error`."
  namespace           = local.namespace
  metric_name         = "OutboxFailureRate"
  dimensions          = { Table = each.key }
  statistic           = "Average"
  comparison_operator = "GreaterThanThreshold"
  threshold           = 10
  period              = 300
  evaluation_periods  = 2
  # The pending alarm already reports missing data.
  treat_missing_data = "notBreaching"
  alarm_actions      = var.alarm_actions
  ok_actions         = var.alarm_actions
}

resource "aws_cloudwatch_dashboard" "this" {
  dashboard_name = "${var.name}-outbox"
  dashboard_body = jsonencode({
    widgets = concat(
      [for chart in [
        { title = "Messages due and unfinished", metric = "OutboxPendingCount", stat = "Maximum" },
        { title = "Failure rate, %", metric = "OutboxFailureRate", stat = "Average" },
        ] : {
        type   = "metric"
        width  = 12
        height = 6
        properties = {
          title   = chart.title
          region  = data.aws_region.current.region
          stat    = chart.stat
          period  = 60
          metrics = [for table in var.tables : [local.namespace, chart.metric, "Table", table]]
        }
      }],
      [{
        type   = "log"
        width  = 24
        height = 8
        properties = {
          title  = "Warnings and errors"
          region = data.aws_region.current.region
          query = join(" | ", [
            "SOURCE '${aws_cloudwatch_log_group.this["worker"].name}'",
            "fields @timestamp, level, source, message",
            "filter level in [\"WARN\", \"ERROR\"]",
            "sort @timestamp desc",
            "limit 100",
          ])
        }
      }],
    )
  })
}
