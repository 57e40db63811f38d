# What `runnerctl shell` needs. The role behind the profile is in roles.tf. It does not get
# AmazonSSMManagedInstanceCore, with which a job could read every SSM parameter of the account.

locals {
  # Spelled out, since the launch role's policy is measured before any role exists.
  machine_role_arns = var.shell ? ["arn:${data.aws_partition.current.partition}:iam::${local.account}:role/runnerctl-machine"] : []
}

resource "aws_iam_instance_profile" "machine" {
  count = var.shell ? 1 : 0

  name = "runnerctl-machine"
  role = aws_iam_role.this["runnerctl-machine"].name
}

resource "aws_iam_policy" "shell" {
  count = var.shell ? 1 : 0

  name        = "runnerctl-shell"
  description = "Opens shells on runnerctl machines, for people"
  policy      = local.policy.shell
}
