package cloud

import (
	"regexp"
	"strings"

	"github.com/runnerctl/runnerctl/internal/input"
)

// ecrImage matches the images for which pull.sh logs in by itself.
var ecrImage = regexp.MustCompile(`[^,/]+\.dkr\.ecr[^,/]*\.amazonaws\.[^,]+`)

// Contradictions finds the settings that cannot work together, without a call.
func (s Spec) Contradictions() []error {
	var found []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			found = append(found, input.Mistakef(format, args...))
		}
	}
	refuse(s.Engine == EC2 && s.TerraformOverride != "",
		"--engine ec2 would ignore --terraform-override: leave one of them out")
	refuse(s.Need.IsSet() && len(s.InstanceTypes) > 0,
		"--instance-type names the machine, and so cannot go with --gpu, --gpu-memory, --gpu-count, --cpus or --memory: keep one or the other")
	refuse(s.RunnerGroup != "" && !s.Scope.IsOrg(),
		"only an organization has runner groups: pass --org %s, or leave out --runner-group", s.Scope.Owner)
	refuse(len(s.ExtraLabels) > input.MaxLabels, "there are %d --extra-labels: the limit is %d", len(s.ExtraLabels), input.MaxLabels)
	refuse(s.ReuseIdle && (!s.ManyJobs || s.Label == ""),
		"--reuse-idle needs --jobs many, and a --label by which to find the machine")
	refuse(s.ManyJobs && s.Guest.HoldOnFailure > 0,
		"--hold-on-failure is for a machine that takes one job: leave it out, or leave out --jobs many. `runnerctl hold` keeps any machine")
	refuse(len(s.Reservations) > 0 && s.Market != OnDemand,
		"a capacity reservation holds no spot machines: leave out --market or --capacity-reservation")
	refuse(s.MaxMachines > 0 && s.Count > s.MaxMachines,
		"--count %d is more than --max-machines %d: change one of them", s.Count, s.MaxMachines)
	refuse(len(s.Image.Owners) > 0 && s.Image.Pattern == "",
		"--image-owner applies only where --image is a name: leave it out")
	refuse(s.Disk.ThroughputMiBps > 0 && s.Disk.Type != "gp3",
		"only gp3 takes a --disk-throughput: leave it out, or leave out --disk-type")
	refuse(s.Disk.IOPS > 0 && s.Disk.IOPS < s.Disk.ThroughputMiBps*iopsPerMiBps,
		"%d MiB/s needs %d IOPS: raise --disk-iops, or leave it out", s.Disk.ThroughputMiBps, s.Disk.ThroughputMiBps*iopsPerMiBps)
	ecr := ecrImage.FindString(s.Guest.Pull)
	refuse(ecr != "" && s.InstanceProfile == "" && s.Guest.PreRunnerScript == "" && s.TerraformOverride == "",
		"--pull %s needs a login to ECR: pass an --instance-profile that may pull it, or log in with --pre-runner-script", ecr)
	provisioned := strings.HasPrefix(s.Disk.Type, "io")
	refuse(provisioned && s.Disk.IOPS == 0, "--disk-type %s needs --disk-iops", s.Disk.Type)
	refuse(s.Disk.IOPS > 0 && !provisioned && s.Disk.Type != "gp3", "--disk-type %s takes no --disk-iops: leave one out", s.Disk.Type)
	refuse(len(s.Tags) > s.tagRoom(), "--tags: there are %d tags, and room for %d: runnerctl needs the rest of EC2's 50, with one each for --pool and --hold-on-failure",
		len(s.Tags), s.tagRoom())
	return found
}

// tagRoom is how many tags the record leaves to the user. Each option whose tag came after the first release takes one.
func (s Spec) tagRoom() int {
	room := input.MaxTags
	for _, used := range []bool{s.Pool != "", s.Guest.HoldOnFailure > 0} {
		if used {
			room--
		}
	}
	return room
}
