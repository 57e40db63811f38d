locals {
  # The value comes by standard input, since every user of a computer can read a command line.
  # ECS reads secrets only when a task starts, so the second command starts one.
  store = {
    for key, secret in aws_secretsmanager_secret.this : key => <<-EOT
      aws secretsmanager put-secret-value --region ${local.region} --secret-id ${secret.name} --secret-string file:///dev/stdin >/dev/null &&
      aws ecs update-service --region ${local.region} --cluster ${aws_ecs_cluster.this.name} --service ${aws_ecs_service.this.name} --force-new-deployment >/dev/null
    EOT
  }
}

output "store_credential" {
  description = "Commands that read the GitHub token, or the App's key, from standard input, store it, and restart serve."
  value       = local.store.github
}

output "store_notify_url" {
  description = "The same for the webhook's URL, with notify = true."
  value       = lookup(local.store, "notify", null)
}

output "follow_log" {
  description = "The command that shows serve's log as it grows."
  value       = "aws logs tail --region ${local.region} --follow ${aws_cloudwatch_log_group.this.name}"
}

output "role_arn" {
  description = "serve's own role, for the policy of a KMS key or a bucket that names its users."
  value       = aws_iam_role.task.arn
}
