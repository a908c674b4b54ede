output "task_role_names" {
  description = "The roles of the API and the worker, for policies of your own."
  value       = { for service, role in aws_iam_role.task : service => role.name }
}

output "execution_role_names" {
  description = "The roles that read the secrets. A secret under a KMS key of your own needs kms:Decrypt on them."
  value       = { for service, role in aws_iam_role.execution : service => role.name }
}

output "worker_task_definition_arn" {
  description = "For one-off tasks, such as `migrate`."
  value       = aws_ecs_task_definition.this["worker"].arn
}
