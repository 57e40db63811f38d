locals {
  settings = {
    RUNNERCTL_REPO           = var.repo
    RUNNERCTL_ORG            = var.org
    RUNNERCTL_APP_ID         = var.app_id
    RUNNERCTL_CONFIG         = var.config
    RUNNERCTL_CONFIG_REPO    = var.config_repo
    RUNNERCTL_REGION         = length(var.regions) > 0 ? join(",", var.regions) : local.region
    RUNNERCTL_SCHEDULER_ROLE = data.aws_iam_role.scheduler.arn
    RUNNERCTL_LEDGER         = var.ledger
    RUNNERCTL_BUDGET         = var.budget
    RUNNERCTL_ALLOW_PUBLIC   = var.allow_public ? "true" : null
  }

  environment = merge(var.environment, { for name, value in local.settings : name => tostring(value) if value != null })
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/ecs/${var.name}"
  retention_in_days = var.log_days
}

resource "aws_ecs_cluster" "this" {
  name = var.name
}

resource "aws_ecs_task_definition" "this" {
  family                   = var.name
  requires_compatibilities = ["FARGATE"]
  network_mode             = "awsvpc"
  task_role_arn            = aws_iam_role.task.arn
  execution_role_arn       = aws_iam_role.execution.arn

  # The smallest task that there is, unless it has to hold Terraform's AWS provider.
  cpu    = var.terraform_engine ? 1024 : 256
  memory = var.terraform_engine ? 4096 : 512

  container_definitions = jsonencode([{
    name        = "serve"
    image       = var.image
    command     = ["serve"]
    essential   = true
    environment = [for name, value in local.environment : { name = name, value = value }]
    secrets     = [for key, name in local.secret_variables : { name = name, valueFrom = aws_secretsmanager_secret.this[key].arn }]

    # serve takes up to 30 seconds after SIGTERM, which is just when ECS would otherwise kill it.
    stopTimeout            = 60
    readonlyRootFilesystem = !var.terraform_engine
    linuxParameters        = { capabilities = { add = [], drop = ["ALL"] } }

    logConfiguration = {
      logDriver = "awslogs"
      options = {
        awslogs-group         = aws_cloudwatch_log_group.this.name
        awslogs-region        = local.region
        awslogs-stream-prefix = "serve"
        mode                  = "non-blocking" # an outage of CloudWatch must not hold up launches
      }
    }
  }])

  lifecycle {
    precondition {
      condition     = (var.repo == null) != (var.org == null)
      error_message = "Set one of repo and org."
    }
    precondition {
      condition     = (var.config == null) != (var.config_repo == null)
      error_message = "Set one of config and config_repo."
    }
    precondition {
      condition     = var.budget == null || var.ledger != null
      error_message = "A budget is counted in the ledger. Set ledger = true in terraform/setup, and give its output ledger to this module."
    }
    precondition {
      condition     = var.terraform_engine || !can(regex("(?mi)^[^#\\n]*\\bengine[\"']?\\s*:\\s*[\"']?terraform\\b", var.config))
      error_message = "A pool says engine: terraform. Set terraform_engine = true, which gives the task the permissions and the memory for it."
    }
  }
}

resource "aws_ecs_service" "this" {
  name            = var.name
  cluster         = aws_ecs_cluster.this.arn
  task_definition = aws_ecs_task_definition.this.arn
  launch_type     = "FARGATE"
  desired_count   = 1

  # A new copy starts before the old one stops, and waits for the old one's sessions.
  deployment_minimum_healthy_percent = 100
  deployment_maximum_percent         = 200

  # A task that exits, as for a mistake in the pools file, fails the apply, and the old one serves on.
  # No task can start before its secrets are stored, so the first apply does not wait. The list of versions is then null.
  wait_for_steady_state = alltrue([for stored in data.aws_secretsmanager_secret_versions.this : try(length(stored.versions), 0) > 0])

  deployment_circuit_breaker {
    enable   = true
    rollback = true
  }

  network_configuration {
    subnets          = local.subnets
    security_groups  = [aws_security_group.this.id]
    assign_public_ip = var.public_ip
  }

  # So that serve never runs without its permissions, when it starts or while the module is destroyed.
  depends_on = [aws_iam_role_policy.task, aws_iam_role_policy.execution]

  lifecycle {
    postcondition {
      condition     = self.task_definition == aws_ecs_task_definition.this.arn
      error_message = "The new serve exited, so ECS went back to the old one. Its last lines say why: aws logs tail --region ${local.region} ${aws_cloudwatch_log_group.this.name}"
    }
  }
}
