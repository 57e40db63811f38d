# The policies are the files in policies/, so that they can be handed to another
# team as they are. Only what a file spells as <PLACEHOLDER> is filled in here.

data "aws_caller_identity" "current" {}

data "aws_partition" "current" {}

locals {
  account = data.aws_caller_identity.current.account_id

  policy = {
    for name in fileset("${path.module}/policies", "*.json") :
    trimsuffix(name, ".json") => replace(file("${path.module}/policies/${name}"), "arn:aws:", "arn:${data.aws_partition.current.partition}:")
  }

  adopted_tags = { for a in var.adopt : a => regex("^tag:(?P<key>[^=]+)=(?P<value>.*)$", a) if startswith(a, "tag:") }

  instance_role_arns = concat(var.instance_role_arns, local.machine_role_arns)

  policies_of = {
    runnerctl = merge(
      { cleanup = local.policy.cleanup, launch = local.policy.launch },
      local.ledger_policies,
      length(local.instance_role_arns) == 0 ? {} : {
        instance-profile = replace(local.policy.instance-profile, "[\"<INSTANCE_ROLE_ARN>\"]", jsonencode(local.instance_role_arns))
      },
      length(var.kms_key_arns) == 0 ? {} : {
        own-key = replace(local.policy.own-key, "[\"<KMS_KEY_ARN>\"]", jsonencode(var.kms_key_arns))
      },
    )
    runnerctl-cleanup = merge(
      { cleanup = local.policy.cleanup },
      local.ledger_policies,
      { for tool in setsubtract(var.adopt, keys(local.adopted_tags)) : "adopt-${tool}" => local.policy["adopt-${tool}"] },
      { for a, tag in local.adopted_tags : "adopt-tag-${substr(sha256(a), 0, 8)}" => replace(
        local.policy.adopt-tag, "{\"aws:ResourceTag/<KEY>\": \"<VALUE>\"}", jsonencode({ "aws:ResourceTag/${tag.key}" = tag.value })
      ) },
    )
    runnerctl-scheduler = { scheduler = local.policy.scheduler }
    runnerctl-machine   = { machine = local.policy.machine }
  }

  roles = merge(
    local.github_roles,
    { runnerctl-scheduler = { kind = "runnerctl-scheduler", trust = replace(local.policy.trust-scheduler, "<ACCOUNT>", local.account) } },
    var.shell ? { runnerctl-machine = { kind = "runnerctl-machine", trust = local.policy.trust-machine } } : {},
  )

  description_of = {
    runnerctl           = "Launches and ends runnerctl machines, for GitHub Actions"
    runnerctl-cleanup   = "Ends runnerctl machines, for GitHub Actions"
    runnerctl-scheduler = "Ends runnerctl machines, for EventBridge Scheduler"
    runnerctl-machine   = "Lets runnerctl machines answer Session Manager"
  }
}

resource "aws_iam_role" "this" {
  for_each = local.roles

  name                 = each.key
  description          = local.description_of[each.value.kind]
  assume_role_policy   = each.value.trust
  permissions_boundary = var.permissions_boundary

  # A job gets one hour unless it asks for more, as one that waits long for capacity
  # must. Six hours is the longest that a job on GitHub's own machines can last.
  max_session_duration = each.value.kind == "runnerctl" ? 6 * 3600 : 3600

  depends_on = [aws_iam_openid_connect_provider.github, data.aws_iam_openid_connect_provider.github]

  lifecycle {
    precondition {
      condition     = length(replace(each.value.trust, "/\\s/", "")) <= var.trust_policy_limit
      error_message = "The trust policy of ${each.key} is over IAM's ${var.trust_policy_limit} characters. Shorten launch_from or cleanup_from (* is a wildcard there), or have AWS raise the quota and set trust_policy_limit."
    }
    precondition {
      condition     = length(replace(join("", values(local.policies_of[each.value.kind])), "/\\s/", "")) <= 10240
      error_message = "The policies of ${each.key} are over IAM's 10240 characters. Give fewer entries in adopt, instance_role_arns or kms_key_arns."
    }
  }
}

resource "aws_iam_role_policy" "this" {
  for_each = merge([
    for role, settings in local.roles : { for name, text in local.policies_of[settings.kind] : "${role}/${name}" => text }
  ]...)

  role   = aws_iam_role.this[split("/", each.key)[0]].name
  name   = split("/", each.key)[1]
  policy = each.value
}
