package provision

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/runner"
)

func TestBadInputIsRefusedBeforeAnythingIsMadeInOneMessage(t *testing.T) {
	image := func(spec sandbox.Image) func(*rig) {
		return func(r *rig) { r.opts.Image.IDs = []string{r.AddImage(spec)} }
	}
	subnet := func(spec sandbox.Subnet) func(*rig) {
		return func(r *rig) { r.opts.Subnets = []string{r.AddSubnet(spec)} }
	}
	reservation := func(spec sandbox.Reservation) func(*rig) {
		return func(r *rig) { r.opts.Reservations = []string{r.AddReservation(spec)} }
	}
	for _, c := range []struct {
		name    string
		arrange func(*rig)
		says    string
	}{
		{"an unknown type", func(r *rig) { r.opts.InstanceTypes = []string{"g5.xlrage"} }, "no instance type g5.xlrage in us-east-1"},
		{"an unknown type for retries", func(r *rig) { r.opts.OnOOM = "g5.huge" }, "check --on-oom"},
		{"a type that the region lacks", func(r *rig) { r.StopOffering("us-east-1", "g4dn.xlarge") }, "no instance type g4dn.xlarge in us-east-1"},
		{"a type that the subnet's zone lacks", func(r *rig) {
			subnet(sandbox.Subnet{})(r)
			r.StopOffering("us-east-1a", "g4dn.xlarge")
		}, "--subnet in us-east-1b or us-east-1c"},
		{"an unknown image", func(r *rig) { r.opts.Image.IDs = []string{"ami-12345678"} }, "no ami-12345678 in us-east-1"},
		{"another region's image", image(sandbox.Image{Region: "us-west-2"}), "it is in us-west-2"},
		{"an unknown parameter", func(r *rig) { r.opts.Image.Parameter = "/gpu" }, "/gpu names no image"},
		{"a name that matches nothing", func(r *rig) { r.opts.Image.Pattern = "ours-*" }, "--image-owner"},
		{"no default image", func(r *rig) {
			r.SetParameter("us-east-1", "/aws/service/deeplearning/ami/"+string(ec2.X86)+"/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id", "")
		}, "pass --image"},
		{"an arm64 type with an x86 image", func(r *rig) {
			image(sandbox.Image{})(r)
			r.opts.InstanceTypes = []string{"g5.xlarge", "g5g.xlarge"}
		}, "g5g.xlarge is arm64 and image"},
		{"an arm64 type for retries with an x86 image", func(r *rig) {
			image(sandbox.Image{})(r)
			r.opts.OnOOM = "g5g.2xlarge"
		}, "g5g.2xlarge is arm64 and image"},
		{"a Windows image", image(sandbox.Image{Windows: true}), "is Windows"},
		{"an image that is still being made", image(sandbox.Image{State: "pending"}), "is pending"},
		{"no default VPC", func(r *rig) { r.RemoveDefaultVPC("us-east-1") }, "no default VPC: pass --subnet"},
		{"another region's subnet", subnet(sandbox.Subnet{Zone: "eu-west-1b"}), "it is in eu-west-1"},
		{"a subnet with no way out", subnet(sandbox.Subnet{Route: sandbox.NoRoute}), "no route out"},
		{"a gateway but no public address", subnet(sandbox.Subnet{NoPublicIP: true}), "pass --public-ip"},
		{"a public address declined", func(r *rig) {
			subnet(sandbox.Subnet{})(r)
			r.opts.PublicIP = new(false)
		}, "no public address"},
		{"an unknown security group", func(r *rig) { r.opts.SecurityGroups = []string{"sg-12345678"} }, "no sg-12345678"},
		{"a security group of another VPC", func(r *rig) {
			r.opts.SecurityGroups = []string{r.AddSecurityGroup(sandbox.SecurityGroup{VPC: otherVPC})}
		}, "not in the default VPC"},
		{"a default group that has been opened", func(r *rig) { r.OpenPort("us-east-1", r.SecurityGroups("us-east-1")[0].ID, 22) }, "lets in 0.0.0.0/0"},
		{"an expired reservation", reservation(sandbox.Reservation{State: "expired"}), "is expired"},
		{"a block that has not begun", reservation(sandbox.Reservation{State: "scheduled", Block: true}), "begins at"},
		{"a block that is about to end", func(r *rig) {
			reservation(sandbox.Reservation{Block: true, Ends: r.Now().Add(35 * time.Minute)})(r)
		}, "too soon"},
		{"a reservation of another type", func(r *rig) {
			reservation(sandbox.Reservation{Type: "p4d.24xlarge"})(r)
			r.opts.InstanceTypes = []string{"g5.xlarge"}
		}, "holds p4d.24xlarge"},
		{"a reservation in a zone with no subnet", func(r *rig) {
			reservation(sandbox.Reservation{Zone: "us-east-1b"})(r)
			subnet(sandbox.Subnet{})(r)
		}, "is in us-east-1b"},
		{"a price over the limit", func(r *rig) { r.opts.MaxPrice = 0.5 }, "$0.526 an hour"},
		{"a price limit that cannot be checked", func(r *rig) {
			r.opts.MaxPrice = 5
			r.Deny("pricing:*")
		}, "--max-price cannot be kept"},
		{"no AWS credentials", func(r *rig) {
			r.opts.Regions = []string{"us-east-1", "us-east-2"}
			r.opts.Cloud = r.cloudClient(r.Transport(), aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
				return aws.Credentials{}, errors.New("none in the chain")
			}))
		}, "no usable AWS credentials"},
		{"a look-up that IAM denies", func(r *rig) { r.Deny("ec2:DescribeImages") }, "Allow ec2:DescribeImages"},
		{"a token that cannot see runners", func(r *rig) { r.Grant(sandbox.Administration, sandbox.NoAccess) }, "Administration: write"},
		{"an unknown runner group", func(r *rig) {
			r.opts.Scope, r.opts.RunnerGroup = runner.NewScope("github.com", "acme", ""), "gpus"
		}, "it has: Default"},
		{"a runner group for a repository", func(r *rig) { r.opts.RunnerGroup = "gpu" }, "--org acme"},
		{"reuse of one-job machines", func(r *rig) { r.opts.ReuseIdle, r.opts.Label = true, "gpu" }, "needs --jobs many"},
		{"an override without Terraform", func(r *rig) { r.opts.TerraformOverride = "override.tf" }, "would ignore"},
		{"spot in a reservation", func(r *rig) { r.opts.Market, r.opts.Reservations = cloud.SpotFirst, []string{"cr-12345678"} }, "no spot"},
		{"more machines than the limit", func(r *rig) { r.opts.Count, r.opts.MaxMachines = 3, 2 }, "--max-machines 2"},
		{"throughput on gp2", func(r *rig) { r.opts.Disk = cloud.DiskChoice{Disk: cloud.Disk{Type: "gp2", ThroughputMiBps: 250}} }, "only gp3"},
		{"too many tags", func(r *rig) { r.opts.Tags = slices.Repeat([]cloud.Tag{{Key: "k"}}, 29) }, "29 tags"},
		{"a user that cannot exist", func(r *rig) { r.opts.Guest.User = "ml team" }, "cannot be the runner's user"},
	} {
		t.Run(c.name, func(t *testing.T) {
			inSandbox(t, func(_ *testing.T, r *rig) {
				c.arrange(r)
				r.refuse(c.says)
			})
		})
	}
}

func TestWhatOnlyAWriteCanRevealIsTheCallersToFixAndLeavesNothing(t *testing.T) {
	for says, arrange := range map[string]func(*rig){
		"Administration: write":   func(r *rig) { r.Grant(sandbox.Administration, sandbox.Read) },
		"Allow ec2:RunInstances":  func(r *rig) { r.Deny("ec2:RunInstances") },
		"InvalidKeyPair.NotFound": func(r *rig) { r.opts.KeyName = "laptop" },
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			arrange(r)
			result, err := r.fail(says)
			if ok := input.IsMistake(err); !ok || len(result.Attempts) > 1 {
				t.Errorf("want a mistake after one attempt at most, got %d and %v", len(result.Attempts), err)
			}
		})
	}
}

func TestUserDataOneByteTooLargeIsRefusedNamingTheLedger(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		noise := make([]byte, 16<<10)
		_, _ = rand.NewChaCha8([32]byte{1}).Read(noise)
		script := hex.EncodeToString(noise)
		tooLarge := func(length int) bool {
			r.opts.Guest.PreRunnerScript = script[:length]
			_, problems := Check(t.Context(), r.opts)
			return len(problems) > 0
		}
		fits, overflows := 0, len(script)
		for overflows-fits > 1 {
			if middle := (fits + overflows) / 2; tooLarge(middle) {
				overflows = middle
			} else {
				fits = middle
			}
		}

		// A runner's random name moves the size by a few bytes.
		r.opts.Guest.PreRunnerScript = script[:overflows+40]
		r.refuse("over EC2's limit of 16384", "--ledger")
		r.opts.Guest.PreRunnerScript = script[:fits-40]
		r.launch()
	})
}

func TestTheRootDeviceAndSizeComeFromTheImageAndNoDiskOutlivesTheMachine(t *testing.T) {
	for _, c := range []struct {
		disk   cloud.DiskChoice
		want   sandbox.Disk
		raised bool
	}{
		{cloud.DiskChoice{Disk: cloud.Disk{SizeGiB: 40}}, sandbox.Disk{GiB: 120}, true},
		{cloud.DiskChoice{Disk: cloud.Disk{SizeGiB: 200}}, sandbox.Disk{GiB: 200}, false},
		{cloud.DiskChoice{ExtraGiB: new(0)}, sandbox.Disk{GiB: 120}, false},
		{cloud.DiskChoice{ExtraGiB: new(10)}, sandbox.Disk{GiB: 130}, false},
		{cloud.DiskChoice{Disk: cloud.Disk{ThroughputMiBps: 1000}}, sandbox.Disk{GiB: 220, Throughput: 1000, IOPS: 4000}, false},
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Image.IDs = []string{r.AddImage(sandbox.Image{RootDevice: "/dev/xvda", DiskGiB: 120, ExtraDisks: []string{"/dev/sdb"}, KeepDisks: true})}
			r.opts.Disk = c.disk
			c.want.Device, c.want.Type, c.want.Encrypted, c.want.DeleteOnTermination = "/dev/xvda", "gp3", true, true
			wantSame(t, fmt.Sprint(c.disk), r.launch().Launch().Disks, []sandbox.Disk{c.want, {Device: "/dev/sdb", Encrypted: true, DeleteOnTermination: true}})
			wantSame(t, "the note", r.said(progress.Note, "raised from 40 to 120 GiB"), c.raised)
		})
	}
}

func TestAnImageNameFindsTheOwnersNewestOfTheTypesArchitecture(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		add := func(name, owner, arch string, day int) string {
			return r.AddImage(sandbox.Image{Name: name, Owner: owner, Arch: arch, Created: time.Date(2026, 10, day, 0, 0, 0, 0, time.UTC)})
		}
		add("ml base 1", "", "x86_64", 1)
		newest := add("ml base 2", "", "x86_64", 2)
		add("ml base 3", "", "arm64", 3)
		add("ml base 4", "999999999999", "x86_64", 4)
		r.opts.Image = cloud.ImageChoice{Pattern: "ml base *", Owners: []string{"self"}}
		wantSame(t, "by name", r.launch().Launch().Image, newest)

		r.opts.Image = cloud.ImageChoice{Parameter: "/ml/image"}
		r.SetParameter("us-east-1", "/ml/image", newest)
		wantSame(t, "by parameter", r.launch().Launch().Image, newest)
	})
}

func TestWithoutOurGroupAnUntouchedDefaultGroupServesAndAnOpenedOneOnlyIfNamed(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		group := r.SecurityGroups("us-east-1")[0].ID
		wantSame(t, "groups", r.launch().Launch().SecurityGroups, []string{group})
		r.wantSaid(progress.Note, "whose members can reach each other")

		r.OpenPort("us-east-1", group, 22)
		r.opts.SecurityGroups = []string{group}
		wantSame(t, "groups", r.launch().Launch().SecurityGroups, []string{group})
	})
}

func TestASubnetIsUsedWhereAGatewayOrAProxyMightServe(t *testing.T) {
	for name, c := range map[string]struct {
		subnet   sandbox.Subnet
		proxy    string
		publicIP *bool
		warned   bool
	}{
		"a NAT gateway":      {subnet: sandbox.Subnet{Route: sandbox.NATGateway, NoPublicIP: true}},
		"a transit gateway":  {subnet: sandbox.Subnet{Route: sandbox.TransitGateway}, warned: true},
		"a proxy":            {subnet: sandbox.Subnet{Route: sandbox.NoRoute}, proxy: "http://proxy:3128"},
		"an address ordered": {subnet: sandbox.Subnet{NoPublicIP: true}, publicIP: new(true)},
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Subnets, r.opts.Guest.Proxy, r.opts.PublicIP = []string{r.AddSubnet(c.subnet)}, c.proxy, c.publicIP
			wantSame(t, name, r.launch().Launch().PublicIP, c.publicIP)
			wantSame(t, name+": warned", r.said(progress.Warning, r.opts.Subnets[0]), c.warned)
		})
	}
}

func TestCheckReportsEveryProblemAtOnceAndChangesNothing(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		placements, problems := Check(t.Context(), r.opts)
		wantSame(t, "placements and problems", []int{len(placements), len(problems)}, []int{3, 0})

		r.Deny("ec2:RunInstances")
		r.Grant(sandbox.Administration, sandbox.NoAccess)
		_, problems = Check(t.Context(), r.opts)
		r.wantError(errors.Join(problems...), "ec2:RunInstances", "Administration: write")

		r.RemoveDefaultVPC("us-east-1")
		r.opts.InstanceTypes, r.opts.Guest.User = []string{"g5.xlrage"}, "ml team"
		_, problems = Check(t.Context(), r.opts)
		r.wantError(errors.Join(problems...), "no default VPC", "g5.xlrage", "Administration: write", "ml team")
		wantSame(t, "problems", len(problems), 4)
		wantSame(t, "writes", len(r.Calls().Writes()), 0)
	})
}
