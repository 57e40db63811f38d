package terraform

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

func TestALogBecomesALaunchsResult(t *testing.T) {
	const secret = "H4sIAAAAsecret"
	diagnostic := func(severity, summary string) string {
		return fmt.Sprintf(`{"type":"diagnostic","diagnostic":{"severity":%q,"summary":%q}}`+"\n", severity, summary)
	}
	fault := func(summary string) string { return diagnostic("error", summary) }
	const call = "operation error EC2: RunInstances, https response error StatusCode: 500, RequestID: r, "
	exited := errors.New("exit status 1\npanic: " + secret)

	for name, c := range map[string]struct {
		log            string
		exit           error
		id, code, text string
		readBack       bool
	}{
		"success among noise": {
			log: "There are some problems\n" + diagnostic("warning", "api error Old: x") + `{"hook":{"id_key":"id","id_value":"i-0abc"}}`,
			id:  "i-0abc",
		},
		"success with no instance": {text: "named no instance"},
		"a refusal": {
			log:  fault("creating EC2 Instance: " + call + "api error InvalidSubnetID.NotFound: no: " + secret),
			exit: exited, code: "InvalidSubnetID.NotFound", text: "no: (user data)",
		},
		"a refusal that names another instance": {
			log:  fault("creating EC2 Instance: " + call + "api error InvalidIPAddress.InUse: by EC2 Instance (i-0def)"),
			exit: exited, code: "InvalidIPAddress.InUse", text: "i-0def",
		},
		"a lost reply": {log: fault("creating EC2 Instance: request send failed, EOF"), exit: exited, text: "EOF"},
		"a crash":      {exit: exited, text: "panic"},
		"a throttled read": {
			log:  fault("reading EC2 Instance (i-0abc): " + call + "api error RequestLimitExceeded: slow down"),
			exit: exited, id: "i-0abc", code: "RequestLimitExceeded", text: "slow down", readBack: true,
		},
		"death while pending": {
			log:  fault("waiting for EC2 Instance (i-0abc) create: unexpected state 'terminated', wanted target 'running'. last error: Client.InternalError: KMS"),
			exit: exited, id: "i-0abc", code: "Client.InternalError", text: "KMS",
		},
		"death with no reason": {
			log:  fault("waiting for EC2 Instance (i-0abc) create: unexpected state 'terminated', wanted target 'running'. last error: %!s(<nil>)"),
			exit: exited, id: "i-0abc", text: "terminated",
		},
	} {
		id, err := readLog([]byte(c.log), secret).result(c.exit)
		_, readBack := errors.AsType[*readBackError](err)
		if id != c.id || awserr.Code(err) != c.code || readBack != c.readBack || (err == nil) != (c.text == "") {
			t.Errorf("%s: got %q, %#v", name, id, err)
		} else if err != nil && (!strings.Contains(err.Error(), c.text) || strings.Contains(err.Error(), secret)) {
			t.Errorf("%s: got %q, want %q in it and no user data", name, err, c.text)
		}
	}
}
