variable "image" {
  description = "runnerctl's image, with its version: ghcr.io/OWNER/runnerctl:v1.2.3. It must be public, or in ECR."
  type        = string

  validation {
    condition     = can(regex("^[\\w.:-]+(/[\\w.:@-]+)+$", var.image))
    error_message = "Give an image with its registry, and no https://: \"ghcr.io/OWNER/runnerctl:v1.2.3\"."
  }
}

variable "config" {
  description = "The text of the pools file. A change restarts serve. The task has no files, so a pool cannot name one. Give this or config_repo."
  type        = string
  default     = null

  validation {
    condition     = var.config == null || can(regex("pools[\"']?\\s*:", var.config))
    error_message = "Give the pools file's text, not its path: file(\"runnerctl.yml\")."
  }

  validation {
    condition     = length(base64encode(jsonencode(var.config))) <= 64000 # length counts characters, and ECS counts bytes
    error_message = "ECS takes 64 KiB for a whole task definition, which leaves 48,000 bytes for the pools file. Have pre-runner scripts fetch their long parts."
  }
}

variable "config_repo" {
  description = "For --config-repo: the repository, as OWNER/NAME, whose default branch has .github/runnerctl.yml. A change there needs no restart."
  type        = string
  default     = null

  validation {
    condition     = var.config_repo == null || can(regex("^[\\w-]+/[\\w.-]+$", var.config_repo))
    error_message = "Name the repository as OWNER/NAME, with no host: \"acme/infra\"."
  }
}

variable "repo" {
  description = "The repository whose jobs the pools serve, as OWNER/NAME. Give this or org."
  type        = string
  default     = null

  validation {
    condition     = var.repo == null || can(regex("^[\\w-]+/[\\w.-]+$", var.repo))
    error_message = "Name the repository as OWNER/NAME, with no host: \"acme/ml\"."
  }
}

variable "org" {
  description = "The organization whose jobs the pools serve."
  type        = string
  default     = null

  validation {
    condition     = var.org == null || can(regex("^[\\w-]+$", var.org))
    error_message = "Give the organization's name alone: \"acme\"."
  }
}

variable "app_id" {
  description = "A GitHub App to act as. The stored credential is then its private key, and otherwise a token."
  type        = number
  default     = null
}

variable "regions" {
  description = "For pools that name none. By default, the region that serve runs in."
  type        = list(string)
  default     = []
}

variable "ledger" {
  description = "For --ledger: terraform/setup's output of that name."
  type        = string
  default     = null

  validation {
    condition     = var.ledger == null || can(regex("^s3://[a-z0-9][a-z0-9.-]+(/[\\w.-]+)*/?$", var.ledger))
    error_message = "Give s3://BUCKET/PREFIX. A folder would be lost with the task."
  }
}

variable "budget" {
  description = "For --budget: US dollars a calendar month. It needs ledger."
  type        = number
  default     = null

  validation {
    condition     = coalesce(var.budget, 1) > 0
    error_message = "Give more than 0 dollars, or leave budget out."
  }
}

variable "notify" {
  description = "Whether to make a second secret, for the URL of --notify. serve does not start until it is stored."
  type        = bool
  default     = false
}

variable "allow_public" {
  description = "For --allow-public."
  type        = bool
  default     = false
}

variable "environment" {
  description = "Further variables for serve, such as GITHUB_SERVER_URL, RUNNERCTL_WATCH or RUNNERCTL_JSON."
  type        = map(string)
  default     = {}

  validation {
    condition     = !anytrue([for name in keys(var.environment) : can(regex("TOKEN$|_KEY$|^RUNNERCTL_NOTIFY$", name))])
    error_message = "A secret here would be in Terraform's state and in the task definition. Use the commands in the outputs store_credential and store_notify_url."
  }
}

variable "instance_role_arns" {
  description = "The roles behind the profiles that a pool's instance-profile may name."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for arn in var.instance_role_arns : can(regex("^arn:[a-z-]+:iam::\\d{12}:role/[^*?]+$", arn))])
    error_message = "Give the ARN of each role, not of its profile, and with no wildcard."
  }
}

variable "kms_key_arns" {
  description = "Keys of your own that encrypt disks, as in terraform/setup."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for arn in var.kms_key_arns : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:\\d{12}:key/[\\w-]+$", arn))])
    error_message = "Give the ARN of each key, not of an alias, and with no wildcard."
  }
}

variable "terraform_engine" {
  description = "Whether a pool says engine: terraform. The task then gets Terraform's permissions, a writable disk and more memory."
  type        = bool
  default     = false
}

variable "subnets" {
  description = "Where serve runs, all in one VPC. By default, the default VPC's."
  type        = list(string)
  default     = []
}

variable "public_ip" {
  description = "Whether serve gets a public address, which it needs unless its subnets have a NAT gateway. Nothing is let in either way."
  type        = bool
  default     = true
}

variable "log_days" {
  description = "How long CloudWatch keeps the log."
  type        = number
  default     = 30
}

variable "name" {
  description = "Of the service, its roles, its secrets and its log. A second serve in the account needs another."
  type        = string
  default     = "runnerctl-serve"

  validation {
    condition     = can(regex("^[a-zA-Z][\\w-]{0,53}$", var.name))
    error_message = "Give at most 54 letters, digits and hyphens, starting with a letter."
  }
}

variable "permissions_boundary" {
  description = "The ARN of a boundary for the roles, where the account demands one."
  type        = string
  default     = null
}
