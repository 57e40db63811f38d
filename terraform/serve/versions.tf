# Runs `runnerctl serve` on Fargate. Call it as a module, once terraform/setup has been applied.

terraform {
  required_version = ">= 1.5"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}
