# The secrets are made empty and filled by hand, so that no value is ever in Terraform's state.

locals {
  # The variable in which serve gets each secret.
  secret_variables = merge(
    { github = var.app_id == null ? "RUNNERCTL_GITHUB_TOKEN" : "RUNNERCTL_APP_PRIVATE_KEY" },
    var.notify ? { notify = "RUNNERCTL_NOTIFY" } : {},
  )
}

resource "aws_secretsmanager_secret" "this" {
  for_each = local.secret_variables

  name        = "${var.name}/${each.key}"
  description = "${each.value}, for runnerctl serve"

  # A secret that waited to be deleted would keep its name from the next apply.
  recovery_window_in_days = 0
}

# A Deny holds even against a machine whose instance profile may read every secret.
resource "aws_secretsmanager_secret_policy" "this" {
  for_each   = local.secret_variables
  secret_arn = aws_secretsmanager_secret.this[each.key].arn

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "OnlyECSReadsIt"
      Effect    = "Deny"
      Principal = { AWS = "*" }
      Action    = ["secretsmanager:GetSecretValue"]
      Resource  = ["*"]
      Condition = { StringNotEquals = { "aws:PrincipalArn" = aws_iam_role.execution.arn } }
    }]
  })
}

# Only whether there are any. It reads no value.
data "aws_secretsmanager_secret_versions" "this" {
  for_each  = local.secret_variables
  secret_id = aws_secretsmanager_secret.this[each.key].arn
}
