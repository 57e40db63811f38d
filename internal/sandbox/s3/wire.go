package s3

import (
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// call is a request in path style. Its signature names the region, and is not verified.
type call struct {
	op                  Op
	region, bucket, key string
	query               url.Values
	createOnly          bool
	ifMatch, owner      string
	expired             bool // it is presigned, and its time is over
	body                []byte
}

func parse(r *http.Request, body []byte) call {
	c := call{op: Op(r.Method), query: r.URL.Query(), createOnly: r.Header.Get("If-None-Match") == "*", body: body}
	c.ifMatch, c.owner = r.Header.Get("If-Match"), r.Header.Get("X-Amz-Expected-Bucket-Owner")
	c.bucket, c.key, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	if c.query.Has("X-Amz-Signature") {
		signed, _ := time.Parse("20060102T150405Z", c.query.Get("X-Amz-Date"))
		seconds, _ := strconv.Atoi(c.query.Get("X-Amz-Expires"))
		credential, c.expired = c.query.Get("X-Amz-Credential"), time.Since(signed) > time.Duration(seconds)*time.Second
	}
	if scope := strings.Split(credential, "/"); len(scope) > 4 {
		c.region = scope[2]
	}
	switch {
	case r.Method == http.MethodPut && c.key != "":
		c.op = Put
	case r.Method == http.MethodGet && c.key != "":
		c.op = Get
	case r.Method == http.MethodGet && c.query.Get("list-type") == "2", r.Method == http.MethodHead && c.key == "":
		c.op = List
	}
	return c
}

type reply struct {
	status       int
	body         []byte
	region, etag string
}

func (r reply) write(w http.ResponseWriter) {
	if r.region != "" {
		w.Header().Set("X-Amz-Bucket-Region", r.region)
	}
	if r.etag != "" {
		w.Header().Set("ETag", r.etag)
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(r.body)))
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body)
}

func failure(status int, code, message string) reply {
	body, _ := xml.Marshal(struct { // strings always encode
		XMLName       xml.Name `xml:"Error"`
		Code, Message string
	}{Code: code, Message: message})
	return reply{status: status, body: body}
}

func (b *Bucket) answer(c call, faultStatus int) reply {
	defer b.lock()()
	switch {
	case c.bucket != Name || b.objects == nil:
		return failure(http.StatusNotFound, "NoSuchBucket", "The specified bucket does not exist")
	case c.region != "" && c.region != b.opts.Region:
		moved := failure(http.StatusMovedPermanently, "PermanentRedirect", "The bucket you are attempting to access must be addressed using the specified endpoint.")
		moved.region = b.opts.Region
		return moved
	case faultStatus == http.StatusForbidden, c.region == "", c.expired, !slices.Contains([]Op{Put, Get, List}, c.op):
		return failure(http.StatusForbidden, "AccessDenied", fmt.Sprintf("User: arn:aws:sts::123456789012:assumed-role/runnerctl/session is not authorized "+
			`to perform: %s on resource: "arn:aws:s3:::%s/%s" because no identity-based policy allows the %[1]s action`, c.op, c.bucket, c.key))
	case faultStatus == http.StatusConflict:
		return failure(faultStatus, "ConditionalRequestConflict", "A conflicting operation occurred. If using PutObject you can retry the request.")
	case faultStatus == http.StatusServiceUnavailable:
		return failure(faultStatus, "SlowDown", "Please reduce your request rate.")
	case faultStatus != 0:
		return failure(faultStatus, "InternalError", "We encountered an internal error. Please try again.")
	case c.op == List:
		return b.list(c.query)
	}
	data, exists := b.objects[c.key]
	switch refusal := c.unmet(data, exists); {
	case refusal.status != 0:
		return refusal
	case c.op == Get && !exists:
		return failure(http.StatusNotFound, "NoSuchKey", "The specified key does not exist.")
	case c.op == Get:
		return reply{status: http.StatusOK, body: data, etag: etagOf(data)}
	}
	b.objects[c.key], b.sorted = c.body, nil
	return reply{status: http.StatusOK, etag: etagOf(c.body)}
}

type listing struct {
	XMLName               xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ ListBucketResult"`
	Name, Prefix          string
	KeyCount, MaxKeys     int
	IsTruncated           bool
	NextContinuationToken string `xml:",omitempty"`
	Contents              []listed
}

type listed struct {
	Key, LastModified, ETag, StorageClass string
	Size                                  int
}

func (b *Bucket) list(query url.Values) reply {
	if b.sorted == nil {
		b.sorted = slices.Sorted(maps.Keys(b.objects))
	}
	prefix, after := query.Get("prefix"), query.Get("start-after")
	if query.Has("continuation-token") {
		token, err := base64.StdEncoding.DecodeString(query.Get("continuation-token"))
		if err != nil {
			return failure(http.StatusBadRequest, "InvalidArgument", "The continuation token provided is incorrect")
		}
		after = string(token)
	}
	page := listing{Name: Name, Prefix: prefix, MaxKeys: b.opts.PageSize}
	first, _ := slices.BinarySearch(b.sorted, max(prefix, after+"\x00"))
	for _, key := range b.sorted[first:] {
		if !strings.HasPrefix(key, prefix) {
			break
		}
		if page.IsTruncated = page.KeyCount == page.MaxKeys; page.IsTruncated {
			page.NextContinuationToken = base64.StdEncoding.EncodeToString([]byte(page.Contents[page.KeyCount-1].Key))
			break
		}
		page.KeyCount++
		page.Contents = append(page.Contents, listed{key, "2026-01-01T00:00:00.000Z", `"d41d8cd98f00b204e9800998ecf8427e"`, "STANDARD", len(b.objects[key])})
	}
	body, _ := xml.Marshal(page) // strings and numbers always encode
	return reply{status: http.StatusOK, body: body}
}
