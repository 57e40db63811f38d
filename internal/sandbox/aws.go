package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/smithy-go/encoding/cbor"
)

type awsOp struct {
	service Service
	write   bool
	handler func(*awsCall) *awsError
}

// awsOps is all of AWS that there is.
var awsOps = map[string]awsOp{
	"RunInstances":                  {EC2, true, (*awsCall).runInstances},
	"TerminateInstances":            {EC2, true, (*awsCall).terminateInstances},
	"CreateTags":                    {EC2, true, (*awsCall).createTags},
	"DeleteTags":                    {EC2, true, (*awsCall).deleteTags},
	"DescribeInstances":             {EC2, false, (*awsCall).describeInstances},
	"DescribeInstanceAttribute":     {EC2, false, (*awsCall).describeInstanceAttribute},
	"DescribeInstanceStatus":        {EC2, false, (*awsCall).describeInstanceStatus},
	"GetConsoleOutput":              {EC2, false, (*awsCall).getConsoleOutput},
	"DescribeRegions":               {EC2, false, (*awsCall).describeRegions},
	"DescribeAvailabilityZones":     {EC2, false, (*awsCall).describeZones},
	"DescribeImages":                {EC2, false, (*awsCall).describeImages},
	"DescribeInstanceTypes":         {EC2, false, (*awsCall).describeTypes},
	"DescribeInstanceTypeOfferings": {EC2, false, (*awsCall).describeOfferings},
	"DescribeCapacityReservations":  {EC2, false, (*awsCall).describeReservations},
	"DescribeSpotPriceHistory":      {EC2, false, (*awsCall).describeSpotPrices},
	"DescribeVpcs":                  {EC2, false, (*awsCall).describeVPCs},
	"DescribeSubnets":               {EC2, false, (*awsCall).describeSubnets},
	"DescribeRouteTables":           {EC2, false, (*awsCall).describeRouteTables},
	"DescribeSecurityGroups":        {EC2, false, (*awsCall).describeSecurityGroups},
	"CreateSecurityGroup":           {EC2, true, (*awsCall).createSecurityGroup},
	"DescribeKeyPairs":              {EC2, false, (*awsCall).describeKeyPairs},

	"StartSession":        {SSM, true, (*awsCall).startSession},
	"TerminateSession":    {SSM, true, (*awsCall).terminateSession},
	"GetConnectionStatus": {SSM, false, (*awsCall).getConnectionStatus},

	"GetParameter":        {SSM, false, (*awsCall).getParameter},
	"PutParameter":        {SSM, true, (*awsCall).putParameter},
	"GetParametersByPath": {SSM, false, (*awsCall).getParametersByPath},
	"GetCallerIdentity":   {STS, false, (*awsCall).getCallerIdentity},
	"CreateSchedule":      {Scheduler, true, (*awsCall).putSchedule},
	"UpdateSchedule":      {Scheduler, true, (*awsCall).putSchedule},
	"GetSchedule":         {Scheduler, false, (*awsCall).getSchedule},
	"DeleteSchedule":      {Scheduler, true, (*awsCall).deleteSchedule},
	"GetProducts":         {Pricing, false, (*awsCall).getProducts},
	"GetMetricData":       {CloudWatch, false, (*awsCall).getMetricData},
	"GetServiceQuota":     {ServiceQuotas, false, (*awsCall).getServiceQuota},
}

var schedulerOps = map[string]string{"POST": "CreateSchedule", "PUT": "UpdateSchedule", "GET": "GetSchedule", "DELETE": "DeleteSchedule"}

// An awsCall's handler reads form or body, and writes its reply to out.
type awsCall struct {
	*exchange
	w      *World
	region *region
	form   form
	body   []byte
	out    document
}

// routeAWS takes the service and the region from the signature's scope. It does not verify the signature.
func (w *World) routeAWS(r *http.Request, body []byte) *exchange {
	c := &awsCall{exchange: &exchange{}, w: w, body: body, form: form(r.URL.Query())}
	c.answer, c.Service = c.serve, EC2
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	if parts := strings.Split(credential, "/"); len(parts) > 4 {
		c.Caller, c.Region, c.Service = parts[0], parts[2], Service(parts[3])
	}
	switch c.Service {
	case EC2, STS:
		values, _ := url.ParseQuery(string(body))
		c.form = form(values)
		c.Op = c.form.get("Action")
		c.Targets = slices.Concat(c.form.list("InstanceId"), c.form.list("ResourceId"), values["InstanceId"])
		c.TagKeys = slices.Sorted(maps.Keys(c.form.tags("Tag")))
	case Scheduler:
		if dir, name := path.Split(r.URL.Path); dir == "/schedules/" {
			c.Op, c.Targets = schedulerOps[r.Method], []string{name}
		}
	case "monitoring":
		c.Service, c.Op = CloudWatch, path.Base(r.URL.Path)
	default:
		_, c.Op, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	}
	c.Write = awsOps[c.Op].write && !c.form.flag("DryRun")
	return c.exchange
}

func (c *awsCall) serve() reply {
	requestID := fmt.Sprintf("5a4db0c5-0000-4000-8000-%012x", c.w.nextID())
	var answer reply
	if err := c.dispatch(); err != nil {
		c.Code = err.code
		answer = c.encodeError(err, requestID)
	} else {
		answer = c.encode(requestID)
	}
	answer.header.Set("X-Amzn-Requestid", requestID)
	return answer
}

func (c *awsCall) dispatch() *awsError {
	op := awsOps[c.Op]
	switch {
	case c.fault != nil && c.fault.refuses():
		return c.injected(c.fault.Fault)
	case !slices.Contains(c.w.opts.Regions, c.Region) && (c.Service != Pricing || c.Region == ""):
		if c.Service == EC2 {
			return fail("AuthFailure", "AWS was not able to validate the provided access credentials")
		}
		return fail("UnrecognizedClientException", "The security token included in the request is invalid.")
	case c.w.expiredKeys[c.Caller]:
		return fail("ExpiredToken", "The security token included in the request is expired")
	case op.service != c.Service:
		return fail("InvalidAction", "The sandbox does not simulate %s:%s.", c.Service, c.Op)
	case c.Service == EC2 && c.throttled():
		return fail("RequestLimitExceeded", "Request limit exceeded.")
	case (c.Op == "PutParameter" || c.Service == Pricing) && c.throttled():
		return fail("ThrottlingException", "Rate exceeded")
	case c.Service == ServiceQuotas && c.throttled():
		return fail("TooManyRequestsException", "Rate exceeded")
	case c.form.flag("DryRun") && !op.write:
		return errDryRun
	}
	if c.Service != Pricing {
		c.region = c.w.region(c.Region)
	}
	return op.handler(c)
}

func (c *awsCall) injected(f Fault) *awsError {
	if f.denied {
		return deny(c.Service, f.deniedBy, string(c.Service)+":"+c.Op, "")
	}
	code := cmp.Or(f.Code, map[int]string{401: "AuthFailure", 403: "UnauthorizedOperation", 429: "ThrottlingException", 503: "Unavailable"}[f.Status], "InternalError")
	err := fail(code, "%s", cmp.Or(f.Message, "The sandbox was told to fail this call."))
	err.status = cmp.Or(f.Status, err.status)
	return err
}

// ExpireKey has AWS reject an access key from now on. It takes any other.
func (w *World) ExpireKey(id string) {
	defer w.lock()()
	w.expiredKeys[id] = true
}

type awsError struct {
	status        int
	code, message string
}

// errorStatus has the codes whose status is not 400.
var errorStatus = map[string]int{
	"AuthFailure": 401, "UnauthorizedOperation": 403, "AccessDenied": 403, "ResourceNotFoundException": 404,
	"ConflictException": 409, "DryRunOperation": 412, "InternalError": 500, "InternalServerException": 500,
	"InsufficientInstanceCapacity": 500, "UnfulfillableCapacity": 500, "InsufficientCapacityOnHost": 500,
	"RequestLimitExceeded": 503, "Unavailable": 503, "ServiceUnavailable": 503,
}

func fail(code, format string, args ...any) *awsError {
	return &awsError{cmp.Or(errorStatus[code], http.StatusBadRequest), code, fmt.Sprintf(format, args...)}
}

var errDryRun = fail("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")

func (c *awsCall) encode(requestID string) reply {
	body := c.out.Bytes()
	switch c.Service {
	case EC2:
		body = fmt.Appendf(nil, `<%sResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>%s</requestId>%s</%[1]sResponse>`, c.Op, requestID, body)
	case STS:
		body = fmt.Appendf(nil, `<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>`, c.Op, body)
	}
	return c.wrap(http.StatusOK, body)
}

func (c *awsCall) encodeError(err *awsError, requestID string) reply {
	var detail document
	detail.in("Error", func() { detail.text("Code", err.code); detail.text("Message", err.message) })
	switch c.Service {
	case EC2:
		return c.wrap(err.status, fmt.Appendf(nil, "<Response><Errors>%s</Errors><RequestID>%s</RequestID></Response>", detail.Bytes(), requestID))
	case STS:
		return c.wrap(err.status, fmt.Appendf(nil, "<ErrorResponse>%s<RequestId>%s</RequestId></ErrorResponse>", detail.Bytes(), requestID))
	case CloudWatch:
		return c.wrap(err.status, cbor.Encode(cbor.Map{"__type": cbor.String(err.code), "message": cbor.String(err.message)}))
	}
	answer := c.wrap(err.status, jsonReply(0, map[string]string{"__type": err.code, "Message": err.message}).body)
	answer.header.Set("X-Amzn-Errortype", err.code)
	return answer
}

func (c *awsCall) wrap(status int, body []byte) reply {
	switch c.Service {
	case EC2, STS:
		return newReply(status, "text/xml;charset=UTF-8", body)
	case Scheduler:
		return newReply(status, "application/json", body)
	case CloudWatch:
		answer := newReply(status, "application/cbor", body)
		answer.header.Set("Smithy-Protocol", "rpc-v2-cbor")
		return answer
	}
	return newReply(status, "application/x-amz-json-1.1", body)
}

// A bucket is one of AWS's, for one action in one region.
type bucket struct {
	spent float64
	at    time.Time
}

func (c *awsCall) throttled() bool {
	if !c.w.opts.Throttle {
		return false
	}
	burst, perSecond := 100.0, 20.0
	switch c.Op {
	case "RunInstances":
		burst, perSecond = 5, 2
	case "TerminateInstances":
		perSecond = 5
	case "CreateTags", "DeleteTags":
		perSecond = 10
	case "PutParameter":
		burst, perSecond = 3, 3
	case "GetProducts":
		burst, perSecond = 10, 5
	case "GetServiceQuota":
		burst, perSecond = 5, 5
	case "CreateSecurityGroup":
		burst, perSecond = 50, 5
	}
	key := c.Region + c.Op
	if c.w.buckets[key] == nil {
		c.w.buckets[key] = &bucket{at: c.w.now}
	}
	b := c.w.buckets[key]
	b.spent, b.at = max(b.spent-c.w.now.Sub(b.at).Seconds()*perSecond, 0), c.w.now
	if b.spent+1 > burst {
		return true
	}
	b.spent++
	return false
}

// A form is a request in AWS's query protocol.
type form url.Values

func (f form) get(key string) string { return url.Values(f).Get(key) }
func (f form) has(key string) bool   { return url.Values(f).Has(key) }
func (f form) flag(key string) bool  { return f.get(key) == "true" }

func (f form) number(key string) int {
	n, _ := strconv.Atoi(f.get(key))
	return n
}

// list reads key.1, key.2 and so on.
func (f form) list(key string) []string {
	var values []string
	for _, item := range f.items(key, "") {
		values = append(values, f.get(item))
	}
	return values
}

// items returns key.1, key.2 and so on, for as long as they have the member, which starts with a dot.
func (f form) items(key, member string) []string {
	var prefixes []string
	for n := 1; ; n++ {
		prefix := key + "." + strconv.Itoa(n)
		if !f.has(prefix + member) {
			return prefixes
		}
		prefixes = append(prefixes, prefix)
	}
}

func (f form) tags(key string) Tags {
	tags := Tags{}
	for _, item := range f.items(key, ".Key") {
		tags[f.get(item+".Key")] = f.get(item + ".Value")
	}
	return tags
}

// tagsFor reads the tags that a call asks for on one type of resource.
func (f form) tagsFor(resourceType string) Tags {
	for _, item := range f.items("TagSpecification", ".ResourceType") {
		if f.get(item+".ResourceType") == resourceType {
			return f.tags(item + ".Tag")
		}
	}
	return nil
}
