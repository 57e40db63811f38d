# One machine in one placement. The state lives for one launch: the tags are the
# machine's record, and runnerctl ends it through EC2, not through Terraform.

resource "aws_instance" "runner" {
  ami              = var.image
  instance_type    = var.instance_type
  user_data_base64 = var.user_data

  subnet_id                   = var.subnet
  vpc_security_group_ids      = var.security_groups
  associate_public_ip_address = var.public_ip

  iam_instance_profile = var.instance_profile
  key_name             = var.key_name

  # Both go out in the launch call, unlike a block device's own tags.
  tags        = var.tags
  volume_tags = var.tags

  # One-time spot terminates on power-off anyway, and EC2 refuses the call with
  # which the provider would set this again after the launch.
  instance_initiated_shutdown_behavior = var.market == "spot" ? null : "terminate"

  metadata_options {
    http_endpoint          = "enabled"
    http_tokens            = "required"
    instance_metadata_tags = var.metadata_tags ? "enabled" : "disabled"

    # A container is one hop further from its credentials.
    http_put_response_hop_limit = var.instance_profile == null ? 1 : 2
  }

  root_block_device {
    volume_size           = var.disk.size
    volume_type           = var.disk.type
    throughput            = var.disk.throughput
    iops                  = var.disk.iops
    encrypted             = true
    delete_on_termination = true
  }

  # An image may mark its disks to be kept.
  dynamic "ebs_block_device" {
    for_each = var.other_devices
    content {
      device_name           = ebs_block_device.value
      encrypted             = true
      delete_on_termination = true
    }
  }

  dynamic "instance_market_options" {
    for_each = var.market == "on-demand" ? [] : [var.market]
    content {
      market_type = var.market

      # A persistent request would replace the machine after it has ended.
      dynamic "spot_options" {
        for_each = var.market == "spot" ? [var.market] : []
        content {
          spot_instance_type             = "one-time"
          instance_interruption_behavior = "terminate"
        }
      }
    }
  }

  dynamic "capacity_reservation_specification" {
    for_each = var.capacity_reservation == null ? [] : [var.capacity_reservation]
    content {
      capacity_reservation_target {
        capacity_reservation_id = var.capacity_reservation
      }
    }
  }

  lifecycle {
    precondition {
      condition     = var.public_ip == null || var.subnet != null
      error_message = "Choosing whether to have a public address needs a subnet."
    }
  }
}

# runnerctl sets these for each launch. Null leaves a setting to EC2 or the image.

variable "region" {
  type = string
}

variable "image" {
  description = "AMI id."
  type        = string
}

variable "instance_type" {
  type = string
}

variable "subnet" {
  type    = string
  default = null
}

variable "security_groups" {
  type    = list(string)
  default = null
}

variable "public_ip" {
  description = "Null does as the subnet says."
  type        = bool
  default     = null
}

variable "instance_profile" {
  description = "A name, not an ARN."
  type        = string
  default     = null
}

variable "key_name" {
  type    = string
  default = null
}

variable "market" {
  description = "on-demand, spot or capacity-block."
  type        = string
  default     = "on-demand"
}

variable "capacity_reservation" {
  type    = string
  default = null
}

variable "disk" {
  description = "The root volume: size in GiB, throughput in MiB/s."
  type = object({
    size       = optional(number)
    type       = optional(string)
    throughput = optional(number)
    iops       = optional(number)
  })
}

variable "other_devices" {
  description = "The image's EBS devices besides the root."
  type        = set(string)
  default     = []
}

variable "metadata_tags" {
  description = "Whether the machine may read its own tags."
  type        = bool
}

variable "user_data" {
  description = "Gzipped and in base64. It holds the runner's credentials."
  type        = string
  sensitive   = true
}

variable "tags" {
  type = map(string)
}
