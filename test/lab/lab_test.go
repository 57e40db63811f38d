//go:build lab

package lab

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

func throughProxy(a *AWS) aws.Config {
	cfg := a.Config(Region)
	cfg.BaseEndpoint, cfg.RetryMaxAttempts = &a.URL, 1
	return cfg
}

func TestTheGPUImageIsPublishedThroughSSM(t *testing.T) {
	a := NewAWS(t)
	client := ssm.NewFromConfig(throughProxy(a))
	in := &ssm.GetParameterInput{Name: &images[0].Parameter}

	a.Inject(Fault{Action: "GetParameter", Times: 1, Refuse: "AccessDeniedException"})
	if _, err := client.GetParameter(t.Context(), in); awserr.Code(err) != "AccessDeniedException" {
		t.Errorf("first call: %v, want the injected refusal", err)
	}
	out, err := client.GetParameter(t.Context(), in)
	if err != nil || *out.Parameter.Value != Image {
		t.Fatalf("second call: %+v, %v", out, err)
	}
	if calls := a.Calls(); len(calls) != 2 || calls[0].Service != "ssm" || calls[0].Region != Region {
		t.Errorf("recorded %+v, want the two SSM calls and none of the lab's own", calls)
	}
}

func TestADroppedReplyLeavesAMachineInThatAccountOnly(t *testing.T) {
	a, other := NewAWS(t), NewAWS(t)
	a.Inject(Fault{Action: "RunInstances", DropReply: true})
	_, err := ec2.NewFromConfig(throughProxy(a)).RunInstances(t.Context(),
		&ec2.RunInstancesInput{ImageId: aws.String(Image), MinCount: aws.Int32(1), MaxCount: aws.Int32(1)})
	if err == nil || awserr.Code(err) != "" {
		t.Errorf("got %v, want a broken connection", err)
	}
	if here, there := len(a.Instances(Region)), len(other.Instances(Region)); here != 1 || there != 0 {
		t.Errorf("%d machines here and %d in the other account, want 1 and 0", here, there)
	}
}
