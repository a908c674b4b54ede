output "task_role_names" {
  description = "The task roles of the API and the worker, to attach your own policies to."
  value       = { for service, role in aws_iam_role.task : service => role.name }
}

output "execution_role_names" {
  description = "The roles that read the secrets. Grant them kms:Decrypt if a secret is encrypted with your own KMS key."
  value       = { for service, role in aws_iam_role.execution : service => role.name }
}

output "worker_task_definition_arn" {
  description = "The worker's task definition, for one-off tasks, such as `migrate`."
  value       = aws_ecs_task_definition.this["worker"].arn
}
