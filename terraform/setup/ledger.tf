locals {
  ledger_bucket = coalesce(var.ledger_bucket, "runnerctl-ledger-${local.account}")
  ledger_prefix = "ledger"
  ledger        = var.ledger ? "s3://${aws_s3_bucket.ledger[0].bucket}/${local.ledger_prefix}" : null

  ledger_policies = var.ledger ? {
    ledger = replace(replace(local.policy.ledger, "<BUCKET>", local.ledger_bucket), "<PREFIX>", local.ledger_prefix)
  } : {}
}

# Terraform refuses to destroy it while it has objects, so the history is not lost by mistake.
resource "aws_s3_bucket" "ledger" {
  count  = var.ledger ? 1 : 0
  bucket = local.ledger_bucket

  # A bucket cannot move, and a new first entry in regions must not replace it.
  lifecycle {
    ignore_changes = [region]
  }
}

resource "aws_s3_bucket_public_access_block" "ledger" {
  count  = length(aws_s3_bucket.ledger)
  bucket = aws_s3_bucket.ledger[0].id
  region = aws_s3_bucket.ledger[0].region

  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "ledger" {
  count  = length(aws_s3_bucket.ledger)
  bucket = aws_s3_bucket.ledger[0].id
  region = aws_s3_bucket.ledger[0].region

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_lifecycle_configuration" "ledger" {
  count  = length(aws_s3_bucket.ledger)
  bucket = aws_s3_bucket.ledger[0].id
  region = aws_s3_bucket.ledger[0].region

  rule {
    id     = "expire"
    status = "Enabled"

    filter {
      prefix = "${local.ledger_prefix}/"
    }

    expiration {
      days = var.ledger_days
    }
  }

  # A machine fetches its bundle as it boots. Where two rules cover an object, the shorter one holds.
  rule {
    id     = "expire-bundles"
    status = "Enabled"

    filter {
      prefix = "${local.ledger_prefix}/bundles/"
    }

    expiration {
      days = 1
    }
  }
}

# A role for training often may write to every bucket. A Deny keeps its jobs out of this one.
resource "aws_s3_bucket_policy" "ledger" {
  count  = var.ledger && length(local.instance_role_arns) > 0 ? 1 : 0
  bucket = aws_s3_bucket.ledger[0].id
  region = aws_s3_bucket.ledger[0].region

  policy = replace(replace(local.policy.ledger-bucket, "<BUCKET>", local.ledger_bucket), "[\"<INSTANCE_ROLE_ARN>\"]", jsonencode(local.instance_role_arns))

  # S3 refuses this change while that one is under way.
  depends_on = [aws_s3_bucket_public_access_block.ledger]
}

check "a_bucket_is_named_only_for_a_ledger" {
  assert {
    condition     = var.ledger || var.ledger_bucket == null
    error_message = "ledger_bucket does nothing without ledger = true."
  }
}
