output "role_arn" {
  description = "For the jobs that start and stop machines. Where the repositories need several roles, this is the first, and github_commands has them all."
  value       = aws_iam_role.this["runnerctl"].arn
}

output "cleanup_role_arn" {
  description = "For the cleanup workflow. It cannot launch."
  value       = aws_iam_role.this["runnerctl-cleanup"].arn
}

output "scheduler_role_arn" {
  description = "For --scheduler-role."
  value       = aws_iam_role.this["runnerctl-scheduler"].arn
}

output "instance_profile" {
  description = "For --instance-profile, with shell = true."
  value       = one(aws_iam_instance_profile.machine[*].name)
}

output "machine_role_arn" {
  description = "The role behind that profile, for instance_role_arns in terraform/serve."
  value       = var.shell ? aws_iam_role.this["runnerctl-machine"].arn : null
}

output "shell_policy_arn" {
  description = "Attach it to whoever may run runnerctl shell."
  value       = one(aws_iam_policy.shell[*].arn)
}

output "ledger" {
  description = "For --ledger, with ledger = true."
  value       = local.ledger
}

output "security_group_ids" {
  description = "By VPC."
  value       = { for vpc, group in aws_security_group.runner : vpc => group.id }
}

locals {
  # How gh names each entry of var.repositories.
  gh_targets = [
    for name in [for r in local.repositories : replace(r, "/@\\d+/", "")] :
    endswith(name, "/*") ? "--org ${trimsuffix(name, "/*")} --visibility all" : "--repo ${name}"
  ]
}

output "github_commands" {
  description = "They set what the workflows read. The last for each repository asks for the token."
  value = join("", distinct([
    for i, target in local.gh_targets : join("\n", compact([
      "gh variable set RUNNERCTL_ROLE ${target} --body ${aws_iam_role.this[local.role_names.runnerctl[i]].arn}",
      "gh variable set RUNNERCTL_CLEANUP_ROLE ${target} --body ${aws_iam_role.this[local.role_names.runnerctl-cleanup[i]].arn}",
      "gh variable set RUNNERCTL_SCHEDULER_ROLE ${target} --body ${aws_iam_role.this["runnerctl-scheduler"].arn}",
      var.ledger ? "gh variable set RUNNERCTL_LEDGER ${target} --body ${local.ledger}" : "",
      "gh secret set RUNNERCTL_GITHUB_TOKEN ${target}\n",
    ]))
  ]))
}
