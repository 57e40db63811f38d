variable "repositories" {
  description = "The repositories whose workflows may use the roles, as OWNER/NAME in GitHub's own letter case. OWNER@ID/NAME@ID pins one by its ids, and OWNER/* admits all of an organization's. Leave out those that only use serve: their workflows need no role and no token."
  type        = list(string)
  default     = []

  validation {
    condition = alltrue([
      for r in var.repositories : can(regex("^([\\w-]+/[\\w.-]+|[\\w-]+@\\d+/[\\w.-]+@\\d+|[\\w-]+(@\\d+)?/\\*)$", r)) && !endswith(r, ".git")
    ])
    error_message = "Name each repository as OWNER/NAME, or all of an organization's as OWNER/*, with no host or .git: [\"acme/ml\"]."
  }
}

variable "removed_repositories" {
  description = "Entries of repositories that are no longer trusted. They keep their place in that list, so that no other moves to another role."
  type        = set(string)
  default     = []
}

variable "regions" {
  description = "The regions whose default VPC gets the security group. The roles work in every region."
  type        = list(string)

  validation {
    condition     = length(var.regions) > 0 && alltrue([for r in var.regions : can(regex("^[a-z]+(-[a-z]+)+-\\d+$", r))])
    error_message = "Name one region or more, in lower case and without a zone's letter: [\"us-east-2\"]."
  }
}

variable "vpcs" {
  description = "Further VPCs that get the security group, each with its region."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for id in keys(var.vpcs) : startswith(id, "vpc-")])
    error_message = "Put the VPC first and its region second: {\"vpc-0123abcd\" = \"us-east-2\"}."
  }
}

variable "create_oidc_provider" {
  description = "False uses the provider that the account has for oidc_issuer. An account can have only one, and Terraform cannot look for it without failing where there is none, so apply.sh looks and sets this."
  type        = bool
  default     = true
}

variable "oidc_issuer" {
  description = "https://HOST/_services/token for GitHub Enterprise Server; https://token.actions.NAME.ghe.com for ghe.com."
  type        = string
  default     = "https://token.actions.githubusercontent.com"

  validation {
    condition     = can(regex("^https://[\\w./-]+$", var.oidc_issuer))
    error_message = "Give an address that begins with https://."
  }
}

variable "launch_from" {
  description = "Which jobs may use the launch role, by the end of their OIDC subject: ref:refs/heads/main, environment:gpu, pull_request."
  type        = list(string)
  default     = ["*"]
}

variable "cleanup_from" {
  description = "The same, for the cleanup role. A scheduled workflow runs on the default branch."
  type        = list(string)
  default     = ["*"]
}

variable "shell" {
  description = "Whether to make what runnerctl shell needs: the instance profile runnerctl-machine, and the policy runnerctl-shell for people."
  type        = bool
  default     = false
}

variable "ledger" {
  description = "Whether to make a bucket for --ledger, which the launch and cleanup roles may read and add to."
  type        = bool
  default     = false
}

variable "ledger_bucket" {
  description = "The name of that bucket, if not runnerctl-ledger-ACCOUNT."
  type        = string
  default     = null

  validation {
    condition     = var.ledger_bucket == null || can(regex("^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$", var.ledger_bucket))
    error_message = "Give the bucket's name alone, without s3://: 3 to 63 lower-case letters, digits and hyphens."
  }
}

variable "ledger_days" {
  description = "How many days the ledger keeps an entry."
  type        = number
  default     = 400

  validation {
    condition     = var.ledger_days >= 32 && floor(var.ledger_days) == var.ledger_days
    error_message = "Give whole days, and at least 32, since --budget needs the whole month."
  }
}

variable "instance_role_arns" {
  description = "The roles behind the profiles that --instance-profile may name."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for arn in var.instance_role_arns : can(regex("^arn:[a-z-]+:iam::\\d{12}:role/[^*?]+$", arn))])
    error_message = "Give the ARN of each role, not of its profile, and with no wildcard."
  }
}

variable "kms_key_arns" {
  description = "Keys of your own that encrypt disks: the account's default for EBS, or an image's. AWS's own key needs no entry."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for arn in var.kms_key_arns : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:\\d{12}:key/[\\w-]+$", arn))])
    error_message = "Give the ARN of each key, not of an alias, and with no wildcard."
  }
}

variable "grant_keys_to_spot" {
  description = "Whether EC2's own role for spot gets a grant on each of kms_key_arns. Without one, a spot machine dies at launch. False is for keys on which you may not make grants."
  type        = bool
  default     = true
}

variable "adopt" {
  description = "Other tools' machines that the cleanup role may end too, as --adopt names them: cml, ec2-gha or tag:KEY=VALUE."
  type        = set(string)
  default     = []

  validation {
    # IAM would read ${...} as one of its variables.
    condition     = alltrue([for a in var.adopt : can(regex("^(cml|ec2-gha|tag:[^=$]+=[^$]*)$", a))])
    error_message = "Give cml, ec2-gha or tag:KEY=VALUE, with no $ in it."
  }
}

variable "trust_policy_limit" {
  description = "The account's quota for the length of a role's trust policy. Repositories that do not fit get further roles."
  type        = number
  default     = 2048

  validation {
    condition     = var.trust_policy_limit >= 2048
    error_message = "Give the quota in characters: 2048 or more."
  }
}

variable "permissions_boundary" {
  description = "The ARN of a boundary for the roles, where the account demands one."
  type        = string
  default     = null
}
