data "aws_subnets" "default" {
  count = length(var.subnets) == 0 ? 1 : 0

  filter {
    name   = "default-for-az"
    values = ["true"]
  }

  lifecycle {
    postcondition {
      condition     = length(self.ids) > 0
      error_message = "This region has no default VPC. Set subnets, or run aws ec2 create-default-vpc."
    }
  }
}

locals {
  subnets = length(var.subnets) > 0 ? var.subnets : sort(data.aws_subnets.default[0].ids)
}

data "aws_subnet" "first" {
  id = local.subnets[0]
}

resource "aws_security_group" "this" {
  name        = var.name
  description = "runnerctl serve: nothing comes in"
  vpc_id      = data.aws_subnet.first.vpc_id

  # Empty, not left out, so that the next apply removes a rule that somebody added.
  ingress = []

  egress {
    protocol         = "-1"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = ["::/0"]
  }
}
