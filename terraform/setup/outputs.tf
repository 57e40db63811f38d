output "role_arn" {
  description = "For the jobs that start and stop machines. Where the repositories need several roles, this is the first, and github_commands has them all."
  value       = try(aws_iam_role.this["runnerctl"].arn, null)
}

output "cleanup_role_arn" {
  description = "For the cleanup workflow. It cannot launch."
  value       = try(aws_iam_role.this["runnerctl-cleanup"].arn, null)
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
  workflow_variables = {
    for i in local.trusted : local.repositories[i] => merge(
      {
        RUNNERCTL_ROLE           = aws_iam_role.this[local.role_names.runnerctl[i]].arn
        RUNNERCTL_CLEANUP_ROLE   = aws_iam_role.this[local.role_names.runnerctl-cleanup[i]].arn
        RUNNERCTL_SCHEDULER_ROLE = aws_iam_role.this["runnerctl-scheduler"].arn
      },
      var.ledger ? { RUNNERCTL_LEDGER = local.ledger } : {},
    )
  }

  # How gh names each entry of var.repositories.
  gh_targets = [
    for name in [for r in local.repositories : replace(r, "/@\\d+/", "")] :
    endswith(name, "/*") ? "--org ${trimsuffix(name, "/*")} --visibility all" : "--repo ${name}"
  ]
}

output "workflow_variables" {
  description = "What the workflows read, for each entry of repositories."
  value       = local.workflow_variables
}

output "github_commands" {
  description = "They set those variables, and ask for the token that the action uses. Every workflow of those repositories can read it. serve needs none of this."
  value = join("", distinct([
    for i in local.trusted : join("", concat(
      [for name, value in local.workflow_variables[local.repositories[i]] : "gh variable set ${name} ${local.gh_targets[i]} --body ${value}\n"],
      ["gh secret set RUNNERCTL_GITHUB_TOKEN ${local.gh_targets[i]}\n"],
    ))
  ]))
}
