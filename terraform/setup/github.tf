locals {
  issuer = trimsuffix(trimprefix(var.oidc_issuer, "https://"), "/")

  github_trust = replace(replace(local.policy.trust-github, "token.actions.githubusercontent.com", local.issuer), "<ACCOUNT>", local.account)

  subjects_placeholder = "[\"repo:<OWNER>/<NAME>:*\", \"repo:<OWNER>@*/<NAME>@*:*\"]"

  repositories = distinct(var.repositories)

  # The place in that list of each one that has not been removed.
  trusted = [for i, r in local.repositories : i if !contains(var.removed_repositories, r)]

  # A repository made or renamed since July 2026 has ids in its subject, and an
  # older one has not. No name can hold an @, so the wildcards match only ids.
  spellings = [for r in local.repositories : strcontains(r, "@") ? [r] : [r, "${replace(r, "/", "@*/")}@*"]]

  # For each kind of role, a list with each repository's subjects.
  subjects = {
    for kind, jobs in { runnerctl = var.launch_from, runnerctl-cleanup = var.cleanup_from } :
    kind => [for spellings in local.spellings : [for pair in setproduct(spellings, jobs) : "repo:${pair[0]}:${pair[1]}"]]
  }

  # IAM limits the size of a trust policy, and counts no white space. Each repository
  # takes its subjects and a comma; the last needs no comma.
  room_for_subjects = var.trust_policy_limit - length(jsonencode(jsondecode(replace(local.github_trust, local.subjects_placeholder, "[]")))) + 1
  subject_sizes     = { for kind, lists in local.subjects : kind => [for list in lists : length(jsonencode(list)) - 1] }

  # Repositories that do not fit in the first role go to NAME-2, NAME-3 and so on. A
  # new one begins after each further half of the room, which leaves the other half for
  # a repository that straddles the line. Adding to the end of the list moves none.
  role_numbers = {
    for kind, sizes in local.subject_sizes : kind => [
      for i in range(length(sizes)) : max(1, ceil(2 * sum(slice(sizes, 0, i + 1)) / local.room_for_subjects) - 1)
    ]
  }
  role_names = { for kind, numbers in local.role_numbers : kind => [for n in numbers : n == 1 ? kind : "${kind}-${n}"] }

  github_roles = merge([
    for kind, names in local.role_names : {
      for name in distinct([for i in local.trusted : names[i]]) : name => {
        kind = kind
        trust = replace(local.github_trust, local.subjects_placeholder, jsonencode(flatten([
          for i in local.trusted : local.subjects[kind][i] if names[i] == name
        ])))
      }
    }
  ]...)
}

resource "aws_iam_openid_connect_provider" "github" {
  count = var.create_oidc_provider && length(local.trusted) > 0 ? 1 : 0

  url            = "https://${local.issuer}"
  client_id_list = ["sts.amazonaws.com"]
}

data "aws_iam_openid_connect_provider" "github" {
  count = var.create_oidc_provider ? 0 : 1

  arn = "arn:${data.aws_partition.current.partition}:iam::${local.account}:oidc-provider/${local.issuer}"

  lifecycle {
    postcondition {
      condition     = contains(self.client_id_list, "sts.amazonaws.com")
      error_message = "The provider lacks the audience sts.amazonaws.com. Add it: aws iam add-client-id-to-open-id-connect-provider --client-id sts.amazonaws.com --open-id-connect-provider-arn ${self.arn}"
    }
  }
}
