"""Serves moto on a free loopback port, prints the port, and ends with its stdin.

It also mends the gaps between moto and EC2 that runnerctl would fall into. That
takes moto's internals, whose version scripts/lab-tools.sh pins.
"""

import json
import logging
import os
import sys
from typing import Any

from moto.ec2.models import amis
from moto.ec2.responses.instances import InstanceResponse
from moto.ecs.responses import EC2ContainerServiceResponse
from moto.server import ThreadedMotoServer
from moto.ssm.models import Parameter, SimpleSystemManagerBackend

# The size that moto gives to every image's snapshot.
IMAGE_GIB = 15

IMAGES: list[dict[str, str]] = json.loads(sys.argv[1])


def use_our_images() -> None:
    """Replaces moto's thousand images, which each account and region would load."""
    os.environ["MOTO_AMIS_PATH"] = os.devnull
    amis.AMIS = [
        {
            "ami_id": image["ID"],
            "name": image["Name"],
            "architecture": image["Architecture"],
            "owner_id": "898082745236",
            "public": True,
            "root_device_type": "ebs",
            "virtualization_type": "hvm",
        }
        for image in IMAGES
    ]


def publish_image_parameters() -> None:
    """Adds the public SSM parameters, which no client may put under /aws."""
    construct = SimpleSystemManagerBackend.__init__

    def with_parameters(self: SimpleSystemManagerBackend, region_name: str, account_id: str) -> None:
        construct(self, region_name, account_id)
        for image in IMAGES:
            self._parameters[image["Parameter"]].append(
                Parameter(
                    account_id=account_id,
                    name=image["Parameter"],
                    value=image["ID"],
                    parameter_type="String",
                    description=None,
                    allowed_pattern=None,
                    keyid=None,
                    last_modified_date=0,
                    version=1,
                    data_type="text",
                )
            )

    SimpleSystemManagerBackend.__init__ = with_parameters


def default_disk_sizes() -> None:
    """Lets a launch leave a disk's size to the image, as EC2 does."""
    validate = InstanceResponse._validate_block_device_mapping

    def with_size(mapping: dict[str, Any]) -> None:
        if "Ebs" in mapping:
            mapping["Ebs"].setdefault("VolumeSize", IMAGE_GIB)
        validate(mapping)

    InstanceResponse._validate_block_device_mapping = staticmethod(with_size)


def finish_deployments() -> None:
    """Answers the two calls with which the provider waits for a service. No task runs, and each deployment succeeds."""

    def list_deployments(self: Any) -> str:
        cluster, name = self._get_param("cluster"), self._get_param("service")
        services, _ = self.ecs_backend.describe_services(cluster, [name])
        ids = [deployment["id"] for service in services for deployment in service.deployments]
        return json.dumps({"serviceDeployments": [{"serviceDeploymentArn": i, "targetServiceRevisionArn": i} for i in ids]})

    def describe_deployments(self: Any) -> str:
        arns = self._get_param("serviceDeploymentArns")
        return json.dumps({"serviceDeployments": [{"serviceDeploymentArn": arn, "status": "SUCCESSFUL"} for arn in arns]})

    EC2ContainerServiceResponse.list_service_deployments = list_deployments
    EC2ContainerServiceResponse.describe_service_deployments = describe_deployments


def main() -> None:
    use_our_images()
    publish_image_parameters()
    default_disk_sizes()
    finish_deployments()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    print(server.get_host_and_port()[1], flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
