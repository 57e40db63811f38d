//go:build lab

package lab

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Call is one request to AWS.
type Call struct {
	Time    time.Time
	Service string // as IAM names it: "ec2", "ssm"
	Region  string
	Action  string     // "RunInstances"; for a REST API that we do not know, "GET /path"
	Params  url.Values // of a query API: EC2, IAM, STS
	Header  http.Header
	Body    []byte
	Agent   string // the User-Agent, which tells Terraform's calls from runnerctl's
}

// A Fault interferes with calls. The first that matches a call is the one used.
type Fault struct {
	Action string
	When   func(Call) bool // nil matches every call of the action
	Times  int             // 0 is without end

	// Hold keeps a call from moto until the channel is closed. If the caller
	// hangs up first, moto never sees the call.
	Hold <-chan struct{}

	// Refuse answers with this error code and Message, and keeps the call from moto.
	Refuse  string
	Message string

	// Answer replies with this body and status 200, and keeps the call from moto.
	Answer string

	// DropReply lets moto act, then cuts the connection. Unlike EC2, moto
	// ignores client tokens: a repeated launch call makes a second machine.
	DropReply bool

	used int
}

// Inject adds a fault.
func (a *AWS) Inject(fault Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faults = append(a.faults, &fault)
}

// Calls returns the calls of the given actions so far, or with none, all calls.
func (a *AWS) Calls(actions ...string) []Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.calls), func(call Call) bool {
		return len(actions) > 0 && !slices.Contains(actions, call.Action)
	})
}

// Await returns the nth call of an action, counting from 1, once it has reached
// the proxy. moto may not have acted on it yet.
func (a *AWS) Await(action string, n int) Call {
	a.t.Helper()
	giveUp := time.After(3 * time.Minute)
	for {
		a.mu.Lock()
		arrived := a.arrived
		a.mu.Unlock()
		if calls := a.Calls(action); len(calls) >= n {
			return calls[n-1]
		}
		select {
		case <-arrived:
		case <-giveUp:
			a.t.Fatalf("%s call %d never came", action, n)
		}
	}
}

func (a *AWS) serve(w http.ResponseWriter, r *http.Request) {
	call, err := ReadCall(r)
	if err != nil {
		return
	}
	fault := a.record(call)

	if fault.Hold != nil {
		select {
		case <-fault.Hold:
		case <-r.Context().Done():
			return
		case <-a.t.Context().Done():
			return
		}
	}
	// As with AWS, a call that has arrived is carried out even if its caller dies.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	r = r.WithContext(ctx)

	switch {
	case fault.Refuse != "":
		Refuse(w, call, fault.Refuse, cmp.Or(fault.Message, "refused by the lab"))
	case fault.Answer != "":
		_, _ = io.WriteString(w, fault.Answer)
	case fault.DropReply:
		a.moto.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	default:
		if message := a.iam.exceeded(call); message != "" {
			Refuse(w, call, "LimitExceeded", message)
			return
		}
		a.moto.ServeHTTP(w, r)
	}
}

// record returns the fault that the call meets, or the zero Fault.
func (a *AWS) record(call Call) Fault {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, call)
	close(a.arrived)
	a.arrived = make(chan struct{})

	for _, f := range a.faults {
		if f.Action == call.Action && (f.Times == 0 || f.used < f.Times) && (f.When == nil || f.When(call)) {
			f.used++
			return *f
		}
	}
	return Fault{}
}

var (
	credentialScope = regexp.MustCompile(`Credential=[^/]*/[^/]*/([^/]*)/([^/]*)/`)
	scheduleActions = map[string]string{
		http.MethodPost: "CreateSchedule", http.MethodGet: "GetSchedule",
		http.MethodPut: "UpdateSchedule", http.MethodDelete: "DeleteSchedule",
	}
)

// ReadCall tells what a request asks of AWS, and leaves it fit to be passed on.
func ReadCall(r *http.Request) (Call, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Call{}, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	call := Call{Time: time.Now(), Header: r.Header.Clone(), Body: body, Agent: r.UserAgent()}
	if scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization")); scope != nil {
		call.Region, call.Service = scope[1], scope[2]
	}
	if call.Service == "monitoring" {
		call.Service = "cloudwatch"
	}
	_, target, isJSON := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	_, operation, isCBOR := strings.Cut(r.URL.Path, "/operation/")
	switch {
	case isJSON:
		call.Action = target
	case isCBOR:
		call.Action = operation
	case strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded"):
		call.Params, _ = url.ParseQuery(string(body))
		call.Action = call.Params.Get("Action")
	case strings.HasPrefix(r.URL.Path, "/schedules/"):
		call.Action = scheduleActions[r.Method]
	default:
		call.Action = r.Method + " " + r.URL.Path
	}
	return call, nil
}

// Refuse answers in the service's own protocol, and with AWS's own status, since
// that decides whether a client tries again.
func Refuse(w http.ResponseWriter, call Call, code, message string) {
	status := http.StatusBadRequest
	switch {
	case strings.HasPrefix(code, "Insufficient") && strings.Contains(code, "Capacity"), code == "InternalError":
		status = http.StatusInternalServerError
	case code == "RequestLimitExceeded", code == "Unavailable":
		status = http.StatusServiceUnavailable
	case code == "UnauthorizedOperation", strings.HasPrefix(code, "AccessDenied"):
		status = http.StatusForbidden
	case code == "LimitExceeded":
		status = http.StatusConflict
	}
	w.Header().Set("X-Amzn-Errortype", code)
	w.WriteHeader(status)

	detail := fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, html.EscapeString(message))
	switch {
	case call.Service == "ec2":
		fmt.Fprintf(w, "<Response><Errors>%s</Errors><RequestID>lab</RequestID></Response>", detail)
	case call.Params != nil:
		fmt.Fprintf(w, "<ErrorResponse>%s</ErrorResponse>", detail)
	default:
		_ = json.NewEncoder(w).Encode(map[string]string{"__type": code, "message": message})
	}
}
