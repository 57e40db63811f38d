data "aws_caller_identity" "current" {}

data "aws_partition" "current" {}

data "aws_region" "current" {}

# terraform/setup makes it.
data "aws_iam_role" "scheduler" {
  name = "runnerctl-scheduler"
}

locals {
  account   = data.aws_caller_identity.current.account_id
  partition = data.aws_partition.current.partition
  region    = data.aws_region.current.region

  # serve's own role is made of terraform/setup's files.
  policy = {
    for name in ["cleanup", "instance-profile", "launch", "ledger", "own-key", "serve"] :
    name => replace(file("${path.module}/../setup/policies/${name}.json"), "arn:aws:", "arn:${local.partition}:")
  }

  # Only `why` reads status checks, and only `reconcile --min-cpu` reads metrics. serve never reads its own status.
  cleanup_statements = [
    for statement in jsondecode(local.policy.cleanup).Statement :
    merge(statement, { Action = setsubtract(statement.Action, ["ec2:DescribeInstanceStatus", "cloudwatch:GetMetricData"]) })
    if statement.Sid != "ReadServesStatus"
  ]

  # serve holds, extends and drains nothing. The statements with Terraform in their names are for that engine alone.
  launch_statements = [
    for statement in jsondecode(local.policy.launch).Statement : statement
    if statement.Sid != "HoldExtendDrainAndReuse" && (var.terraform_engine || !strcontains(statement.Sid, "Terraform"))
  ]

  ledger_path = var.ledger == null ? "" : trimsuffix(trimprefix(var.ledger, "s3://"), "/")

  task_policies = merge(
    {
      cleanup = jsonencode({ Version = "2012-10-17", Statement = local.cleanup_statements })
      launch  = jsonencode({ Version = "2012-10-17", Statement = local.launch_statements })
      serve   = local.policy.serve
    },
    var.ledger == null ? {} : {
      ledger = replace(replace(local.policy.ledger, "<BUCKET>/<PREFIX>", local.ledger_path), "<BUCKET>", split("/", local.ledger_path)[0])
    },
    length(var.instance_role_arns) == 0 ? {} : {
      instance-profile = replace(local.policy.instance-profile, "[\"<INSTANCE_ROLE_ARN>\"]", jsonencode(var.instance_role_arns))
    },
    length(var.kms_key_arns) == 0 ? {} : {
      own-key = replace(local.policy.own-key, "[\"<KMS_KEY_ARN>\"]", jsonencode(var.kms_key_arns))
    },
  )

  trust = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "TasksOfThisAccount"
      Effect    = "Allow"
      Action    = ["sts:AssumeRole"]
      Principal = { Service = "ecs-tasks.amazonaws.com" }
      Condition = { StringEquals = { "aws:SourceAccount" = local.account } }
    }]
  })

  ecr_repositories = [
    for ecr in regexall("^(?P<account>\\d{12})\\.dkr\\.ecr\\.(?P<region>[a-z0-9-]+)\\.[a-z.]+/(?P<name>[^:@]+)", var.image) :
    "arn:${local.partition}:ecr:${ecr.region}:${ecr.account}:repository/${ecr.name}"
  ]
}

resource "aws_iam_role" "task" {
  name                 = var.name
  description          = "Launches and ends runnerctl machines, for runnerctl serve"
  assume_role_policy   = local.trust
  permissions_boundary = var.permissions_boundary
}

resource "aws_iam_role_policy" "task" {
  for_each = local.task_policies

  role   = aws_iam_role.task.name
  name   = each.key
  policy = each.value
}

# ECS uses this role before serve starts, and never gives its keys to the task.
resource "aws_iam_role" "execution" {
  name                 = "${var.name}-execution"
  description          = "Starts runnerctl serve with its secrets, for ECS"
  assume_role_policy   = local.trust
  permissions_boundary = var.permissions_boundary
}

resource "aws_iam_role_policy" "execution" {
  role = aws_iam_role.execution.name
  name = "start"

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      for statement in [
        { Sid = "ReadTheSecrets", Action = ["secretsmanager:GetSecretValue"], Resource = [for secret in aws_secretsmanager_secret.this : secret.arn] },
        { Sid = "WriteTheLog", Action = ["logs:CreateLogStream", "logs:PutLogEvents"], Resource = ["${aws_cloudwatch_log_group.this.arn}:*"] },
        { Sid = "SignInToECR", Action = ["ecr:GetAuthorizationToken"], Resource = [for _ in local.ecr_repositories : "*"] },
        { Sid = "PullTheImage", Action = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"], Resource = local.ecr_repositories },
      ] : merge(statement, { Effect = "Allow" }) if length(statement.Resource) > 0
    ]
  })
}
